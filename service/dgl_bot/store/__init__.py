"""Where everything is kept: SQL for state, blobs for logs and artifacts."""
