"""A local git copy of each repository."""
