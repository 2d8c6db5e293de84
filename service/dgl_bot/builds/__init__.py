"""What each event does, and the life of a build. docs/architecture.md has a map of these modules."""
