"""One adapter for each coding agent: its payloads, replies and hook files."""
