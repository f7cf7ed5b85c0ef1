"""Check columns and errors, strip their units, and centre and rescale them."""
