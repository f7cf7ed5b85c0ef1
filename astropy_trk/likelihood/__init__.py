"""The likelihoods, as functions of plain float64 arrays. Each method and wrapper has a folder."""
