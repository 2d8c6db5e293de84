"""A batch's share of the attributes in one of PyG's stores."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch_geometric.loader.utils import index_select

from boltpipe._features import TorchBasedFeature

_STRUCTURE = ("num_nodes", "num_edges", "edge_index", "adj_t")


class _Reader(NamedTuple):
    value: Any
    memory: Any
    of_nodes: bool
    read: Callable[[torch.Tensor, bool], Any] | None


class Attributes:
    """Looks at the store for each batch, because scripts add and delete attributes after making a loader."""

    def __init__(self, store: Any) -> None:
        self._readers: dict[str, _Reader] = {}
        self._refresh(store)

    def select(self, store: Any, nodes: Any, edges: Any, pinned: bool) -> dict[str, Any]:
        return {
            key: reader.read(nodes if reader.of_nodes else edges, pinned)
            for key, reader in self._refresh(store).items()
            if reader.read is not None
        }

    def _refresh(self, store: Any) -> dict[str, _Reader]:
        readers, known = {}, self._readers
        for key, value in store._mapping.items():
            if key not in _STRUCTURE:
                reader, memory = known.get(key), _memory(value)
                fresh = reader is not None and reader.value is value and reader.memory == memory
                readers[key] = reader if reader and fresh else _reader(store, key, value, memory)
        self._readers = readers
        return readers


def _memory(value: Any) -> Any:
    """Where a tensor lies, if our kernels can read it there."""
    plain = type(value) is torch.Tensor and value.layout is torch.strided and value.is_cpu
    return (
        (value.data_ptr(), value.shape)
        if plain and not value.requires_grad and value.is_contiguous()
        else None
    )


def _reader(store: Any, key: str, value: Any, memory: Any) -> _Reader:
    of_nodes = store.is_node_attr(key)
    if not of_nodes and not store.is_edge_attr(key):
        return _Reader(value, memory, False, None)
    if isinstance(value, list | tuple):
        return _Reader(value, memory, of_nodes, lambda ids, _: [value[each] for each in ids.tolist()])
    dim = store._parent().__cat_dim__(key, value, store)
    if memory is not None and dim % value.ndim == 0:
        feature = TorchBasedFeature(value)
        feature._stored.use_huge_pages()
        return _Reader(value, memory, of_nodes, feature._read)
    device = value.device if isinstance(value, torch.Tensor) else "cpu"
    return _Reader(value, memory, of_nodes, lambda ids, _: index_select(value, ids.to(device), dim))
