"""`dgl-bot init`: a pipeline and settings from what a repository holds. It runs none of its code."""
