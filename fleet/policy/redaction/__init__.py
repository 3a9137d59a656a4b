"""Taking secrets out of text before it is stored."""
