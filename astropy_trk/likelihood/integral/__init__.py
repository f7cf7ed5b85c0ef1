"""TRK without its approximations: each point is integrated along the curve, over a population."""
