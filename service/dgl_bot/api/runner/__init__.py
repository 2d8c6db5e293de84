"""The routes that runners call. `dgl_runner.protocol` describes them."""
