"""All that we know of Cursor: its events, payloads, replies and hooks.json."""
