"""Batches around seed nodes."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from boltpipe import _checks
from boltpipe._graph import id_vector
from boltpipe._storage import as_tensor
from boltpipe.pyg._loader import Loader
from boltpipe.pyg._subgraphs import NO_NODES, NODE_DTYPE


class NeighborLoader(Loader):
    """PyG's `NeighborLoader`. The first entry of `num_neighbors` applies to the seeds."""

    def __init__(self, data: Any, num_neighbors: Any, input_nodes: Any = None, **options: Any) -> None:
        super().__init__(data, num_neighbors, **options)
        name, nodes = None, input_nodes
        if self._subgraphs.is_typed:
            named = (input_nodes, None) if isinstance(input_nodes, str) else input_nodes
            if not (isinstance(named, list | tuple) and len(named) == 2 and isinstance(named[0], str)):
                raise TypeError("input_nodes must be a node type, or (node type, nodes), for a HeteroData")
            name, nodes = named
        self._kind = self._subgraphs.node_type(name)
        count = self._subgraphs.counts[self._kind]
        nodes = list(nodes) if isinstance(nodes, tuple) else nodes
        nodes = as_tensor("input_nodes", np.arange(count) if nodes is None else nodes)
        if nodes.dtype == torch.bool:
            if nodes.shape != (count,):
                raise ValueError(
                    f"input_nodes is a mask of the shape {tuple(nodes.shape)}, but there are {count} nodes"
                )
            nodes = nodes.cpu().nonzero()[:, 0]
            self._input_id = nodes.numpy() if self._input_id is None else self._input_id
        ids = id_vector("input_nodes", nodes).numpy()
        _checks.ids_below("input_nodes", ids, count)
        self._nodes = ids.astype(NODE_DTYPE)
        self._count_inputs(len(ids))

    def _sample(self, key: int, places: NDArray[np.int64]) -> Any:
        seeds = [NO_NODES] * len(self._subgraphs.counts)
        seeds[self._kind] = self._nodes[places]
        batch, of_nodes, _ = self._subgraphs.sample(self.data, key, seeds)
        of_nodes[self._kind].update(input_id=self._input_ids(places), batch_size=len(places))
        return batch
