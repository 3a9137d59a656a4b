"""What goes to which host and when, as plain functions on data. Nothing here reaches a host, the logger or a clock."""
