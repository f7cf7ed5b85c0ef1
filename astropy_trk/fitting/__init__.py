"""Join a model, data and options into a likelihood, run an engine, and record the answer."""
