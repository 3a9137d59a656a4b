all:
  children:
    contractors: {hosts: {one: {}, two: {}}}
    pilots: {hosts: {two: {}}}
