"""Evaluate an objective on a grid. Nothing here knows what its parameters mean."""
