"""A job's paths, variables and shells."""
