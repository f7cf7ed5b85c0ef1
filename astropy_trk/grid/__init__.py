"""Evaluate a posterior on a grid. Only ``cells`` knows what its parameters mean."""
