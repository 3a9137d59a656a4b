"""What the workstation's and the machine's command lines share."""
