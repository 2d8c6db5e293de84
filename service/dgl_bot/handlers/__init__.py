"""What a comment, a change of a pull request, a push or a REST request does."""
