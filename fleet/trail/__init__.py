"""Reading the records: checking, search, sessions, statistics, audit, replay and export."""
