"""The names, bounds, transforms and priors of whatever is fitted."""
