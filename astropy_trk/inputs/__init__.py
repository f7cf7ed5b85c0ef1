"""Check what the user passed, strip its units, and put it in well-conditioned coordinates."""
