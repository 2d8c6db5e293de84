"""What the bot works out for people, so that they need not open a log."""
