"""Paired benchmarking: two checkouts, measured in turns, and a verdict for each benchmark."""
