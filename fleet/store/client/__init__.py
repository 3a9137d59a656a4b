"""Connecting to MongoDB and inserting into it: the part of the store that machines carry too."""
