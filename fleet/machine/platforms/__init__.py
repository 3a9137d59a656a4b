"""What differs between operating systems. `interface.py` has a protocol for each job, and picks its implementation."""
