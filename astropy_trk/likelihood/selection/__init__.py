"""A sample that holds only some of the objects, by their measured values."""
