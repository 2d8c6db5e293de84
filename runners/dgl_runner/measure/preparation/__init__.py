"""Makes each side ready: its files, folders and set-up, and proof that it runs its own code."""
