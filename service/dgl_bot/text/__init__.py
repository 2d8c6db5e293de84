"""Plain text for people: units, and guesses at mistyped names."""
