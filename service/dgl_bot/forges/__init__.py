"""Each forge: its payloads become events, and it carries the bot's answers back."""
