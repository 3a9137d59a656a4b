"""Deciding what goes to which host and when, and sending it with Ansible."""
