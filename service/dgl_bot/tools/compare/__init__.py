"""`dgl-bot compare`: two states of a repository, on this machine."""
