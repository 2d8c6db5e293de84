"""What each event does, and the life of a build."""
