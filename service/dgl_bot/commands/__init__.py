"""Comment text -> typed commands or typed errors. Pure: no I/O, no clock, no settings."""
