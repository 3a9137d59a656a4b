"""What the agent starts for each event, and how one call is answered."""
