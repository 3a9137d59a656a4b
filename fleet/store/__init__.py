"""MongoDB: set-up, accounts, the registry of machines, the desired state, and queries."""
