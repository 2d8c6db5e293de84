"""Which benchmarks a change can reach. Whatever is in doubt counts as reached."""
