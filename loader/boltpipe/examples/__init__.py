"""Programs to read and run. They may change between releases."""
