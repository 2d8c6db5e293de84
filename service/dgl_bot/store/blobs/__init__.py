"""Files that are written once, in a folder or in S3. A blob counts only when a row in SQL names it."""
