"""The two files that users write: the server's settings and a repository's pipeline."""
