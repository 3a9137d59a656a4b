"""Roll Cursor's agent hooks out to every developer machine."""

__version__ = "0.2.0"
