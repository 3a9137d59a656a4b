"""The unprivileged part of the service: it answers hooks, and numbers, signs, spools and ships their records."""
