"""Which job is next, and which runner may take it."""
