"""Turn an astropy Model into a batched function, and that into a relation to fit."""
