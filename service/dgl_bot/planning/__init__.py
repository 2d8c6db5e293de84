"""Refs and a pipeline file -> a build that is not stored yet. Calls git, so never inside a transaction."""
