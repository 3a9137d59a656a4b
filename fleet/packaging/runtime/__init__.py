"""Builds what a machine runs: CPython, the machine-side wheels and our own code, for each OS and CPU."""
