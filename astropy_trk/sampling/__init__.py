"""Sample a posterior. The chains, their warm-up and their proposal see only a log density."""
