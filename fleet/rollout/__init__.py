"""Bringing hosts to their release. `plan` makes the decisions, `ansible` reaches the hosts, and the rest joins them."""
