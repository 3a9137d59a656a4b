"""Where records wait on a machine: the service's SQLite spool, and the inbox for when it is down."""
