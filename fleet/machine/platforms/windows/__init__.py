"""Windows: access lists, the service control manager, Credential Manager and PowerShell."""
