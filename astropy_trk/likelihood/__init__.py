"""The likelihoods, as functions of plain float64 arrays. Each has a folder of its own."""
