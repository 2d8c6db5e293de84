"""Talking to the service: the calls, the lease and the log."""
