"""Installing on this machine and removing from it, without Ansible."""
