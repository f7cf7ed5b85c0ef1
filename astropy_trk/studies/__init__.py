"""Studies of many fits: comparisons, resampling, simulations and batches."""
