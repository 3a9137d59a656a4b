"""One module for each operating system, behind `interface.Platform`."""
