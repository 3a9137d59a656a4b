"""Linux: the service's account, systemd, and other ways to start at boot."""
