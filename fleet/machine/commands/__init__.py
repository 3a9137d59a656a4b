"""The commands that act on this machine. A runtime offers them as its own `fleet`."""
