"""Compiled loops over NumPy arrays. They hold no GIL and check every index that comes from outside."""
