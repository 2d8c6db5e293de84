"""PyG's neighbour loaders on boltpipe's kernels. A script changes one import:

from boltpipe.pyg import LinkNeighborLoader, NeighborLoader
"""

import importlib.util

if importlib.util.find_spec("torch_geometric") is None:
    raise ModuleNotFoundError("boltpipe.pyg needs PyG: pip install torch-geometric", name="torch_geometric")

from boltpipe.pyg._links import LinkNeighborLoader
from boltpipe.pyg._nodes import NeighborLoader

__all__ = ["LinkNeighborLoader", "NeighborLoader"]
