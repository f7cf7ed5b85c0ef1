"""The likelihoods, as functions of plain float64 arrays. Nothing here imports astropy."""
