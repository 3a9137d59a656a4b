"""What Linux, macOS and the sandbox share."""
