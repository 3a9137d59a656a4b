---
# What `fleet deploy`, `rollback`, `uninstall`, `verify --live` and `logger rotate` run, once for each round:
# a preflight, a wave or an undo. Fleet names the hosts and gives each its request.
- name: Run a round for fleet
  hosts: "{{ query('fleet_round') }}"
  gather_facts: false
  become: true
  strategy: linear
  # Fleet evaluates the results. Ansible would leave a host that failed out of the next round.
  ignore_errors: true
  ignore_unreachable: true
  vars:
    ansible_pipelining: true
  tasks:
    - name: Call the installer
      fleet_host:
      timeout: 1800
