"""Several groups of rows in one fit, each with a likelihood of its own."""
