"""`dgl-bot history import-asv`."""
