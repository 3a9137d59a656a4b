"""macOS: the service's account, launchd and the System keychain."""
