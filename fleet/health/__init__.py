"""The health of a fleet: one state for each machine, with its cause and fix."""
