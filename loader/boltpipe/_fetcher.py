"""The stage that attaches features to a batch."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch

from boltpipe import _checks
from boltpipe._features import BasicFeatureStore, FeatureKey, TorchBasedFeature, read_rows
from boltpipe._minibatch import MiniBatch
from boltpipe._pipe import MiniBatchTransformer, Step
from boltpipe._thread_state import BOUND_FOR_GPU
from boltpipe._torch_pipes import IterDataPipe
from boltpipe._types import by_edge_type

FeatureNames: TypeAlias = Sequence[str] | Mapping[Any, Sequence[str]] | None


class FeatureFetcher(MiniBatchTransformer):
    """The stage behind `.fetch_feature`."""

    def __init__(
        self,
        datapipe: IterDataPipe[Any],
        feature_store: BasicFeatureStore,
        node_feature_keys: FeatureNames = None,
        edge_feature_keys: FeatureNames = None,
    ) -> None:
        _checks.instance("feature_store", feature_store, BasicFeatureStore)
        if isinstance(edge_feature_keys, Mapping):
            edge_feature_keys = by_edge_type("edge_feature_keys", edge_feature_keys)
        of_nodes, of_edges = _keys("node", node_feature_keys), _keys("edge", edge_feature_keys)
        super().__init__(datapipe, _Fetch(feature_store, of_nodes, of_edges))


def _keys(domain: str, names: FeatureNames) -> list[FeatureKey]:
    by_type = names if isinstance(names, Mapping) else {None: names or ()}
    return [
        (domain, type_name, name)
        for type_name, each in by_type.items()
        for name in ([each] if isinstance(each, str) else each)
    ]


class _Fetch(Step):
    """Looks each feature up anew for each batch, so that one that was replaced is seen."""

    def __init__(
        self, store: BasicFeatureStore, of_nodes: list[FeatureKey], of_edges: list[FeatureKey]
    ) -> None:
        self._store, self._of_nodes, self._of_edges = store, of_nodes, of_edges
        for key in (*of_nodes, *of_edges):
            if isinstance(feature := store[key], TorchBasedFeature):
                feature._stored.use_huge_pages()  # before a fork makes that impossible

    def __call__(self, batch: MiniBatch) -> MiniBatch:
        _checks.instance("the input of fetch_feature", batch, MiniBatch)
        if self._of_nodes:
            nodes = batch.seeds if batch.input_nodes is None else batch.input_nodes
            parts = nodes.values() if isinstance(nodes, dict) else (nodes,)
            if batch.input_nodes is None and any(part is None or part.ndim != 1 for part in parts):
                raise ValueError("node features need seeds that are nodes, or sample_neighbor before them")
            for _, kind, _ in self._of_nodes if isinstance(batch.input_nodes, dict) else ():
                if kind is not None and kind not in nodes:
                    raise KeyError(f"node_feature_keys has the type {kind!r}; the graph has {list(nodes)}")
            batch.node_features = (batch.node_features or {}) | self._read(self._of_nodes, nodes)
        if self._of_edges:
            layers = batch.sampled_subgraphs
            if layers is None:
                raise ValueError("edge features need sample_neighbor before them")
            batch.edge_features = [
                earlier | self._read(self._of_edges, layer.original_edge_ids)
                for earlier, layer in zip(batch.edge_features or [{}] * len(layers), layers, strict=True)
            ]
        return batch

    def _read(self, keys: list[FeatureKey], ids: Any) -> dict[Any, torch.Tensor]:
        rows: dict[Any, torch.Tensor] = {}
        typed, pinned = isinstance(ids, dict), BOUND_FOR_GPU.get()
        for key in keys:
            domain, type_name, name = key
            if typed == (type_name is None):
                wanted = (
                    "a dict by type, since this batch has types"
                    if typed
                    else "a list: this batch has no types"
                )
                raise ValueError(f"{domain}_feature_keys must be {wanted}")
            if typed and type_name not in ids:
                continue
            label = (type_name, name) if typed else name
            try:
                rows[label] = read_rows(self._store[key], ids[type_name] if typed else ids, pinned)
            except IndexError as error:
                raise IndexError(f"{domain} feature {label!r}: {error}") from None
        return rows
