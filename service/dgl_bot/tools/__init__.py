"""What the commands `init`, `doctor`, `demo` and `compare` do."""
