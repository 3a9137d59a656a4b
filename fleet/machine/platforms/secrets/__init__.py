"""The secret stores that more than one system uses."""
