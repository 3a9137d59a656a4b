"""All that we know of Cursor: its events, payloads, replies, hooks.json and logs."""

NAME = "cursor"
TITLE = "Cursor"
