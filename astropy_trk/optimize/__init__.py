"""Minimise an objective. Nothing here knows what its parameters mean."""
