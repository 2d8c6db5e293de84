"""The state machine of a stored build. All of it runs inside the caller's transaction."""
