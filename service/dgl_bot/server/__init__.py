"""The process: its routes joined, and its background threads."""
