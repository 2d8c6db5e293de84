"""The stage that attaches features to a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from boltpipe import _checks
from boltpipe._features import BasicFeatureStore, TorchBasedFeature
from boltpipe._minibatch import MiniBatch
from boltpipe._pipe import MiniBatchTransformer, Step
from boltpipe._torch_pipes import IterDataPipe, clone


@dataclass
class _Fetch(Step):
    of_nodes: dict[str, TorchBasedFeature]
    of_edges: dict[str, TorchBasedFeature]
    pinned: bool = False

    def __call__(self, batch: MiniBatch) -> MiniBatch:
        _checks.instance("the input of fetch_feature", batch, MiniBatch)
        if self.of_nodes:
            nodes = batch.seeds if batch.input_nodes is None else batch.input_nodes
            if nodes is None or nodes.ndim != 1:
                raise ValueError("node features need seeds that are nodes, or sample_neighbor before them")
            batch.node_features = (batch.node_features or {}) | self._read("node", self.of_nodes, nodes)
        if self.of_edges:
            layers = batch.sampled_subgraphs
            if layers is None:
                raise ValueError("edge features need sample_neighbor before them")
            batch.edge_features = [
                earlier | self._read("edge", self.of_edges, layer.original_edge_ids)
                for earlier, layer in zip(batch.edge_features or [{}] * len(layers), layers, strict=True)
            ]
        return batch

    def _read(
        self, domain: str, features: dict[str, TorchBasedFeature], ids: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        rows = {}
        for name, feature in features.items():
            try:
                overridden = type(feature).read is not TorchBasedFeature.read
                rows[name] = feature.read(ids) if overridden else feature._read(ids, self.pinned)
            except IndexError as error:
                raise IndexError(f"{domain} feature {name!r}: {error}") from None
        return rows


class FeatureFetcher(MiniBatchTransformer):
    """The stage behind `.fetch_feature`."""

    _step: _Fetch

    def __init__(
        self,
        datapipe: IterDataPipe[Any],
        feature_store: BasicFeatureStore,
        node_feature_keys: Sequence[str] | None = None,
        edge_feature_keys: Sequence[str] | None = None,
    ) -> None:
        _checks.instance("feature_store", feature_store, BasicFeatureStore)
        of_nodes = _look_up(feature_store, "node", node_feature_keys)
        super().__init__(datapipe, _Fetch(of_nodes, _look_up(feature_store, "edge", edge_feature_keys)))

    def _into_pinned_memory(self) -> "FeatureFetcher":
        twin = clone(self)
        twin._step = replace(self._step, pinned=True)
        return twin


def _look_up(
    store: BasicFeatureStore, domain: str, names: Sequence[str] | None
) -> dict[str, TorchBasedFeature]:
    return {name: store[domain, None, name] for name in ([names] if isinstance(names, str) else names or ())}
