"""The workstation's `fleet` command."""
