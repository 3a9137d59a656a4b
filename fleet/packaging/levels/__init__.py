"""The levels below an install: a repository, a team's dashboard, a plugin."""
