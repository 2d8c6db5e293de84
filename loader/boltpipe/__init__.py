"""A datapipe loader for graph learning. The names below are public; modules that start with `_` are not."""

from boltpipe._devices import CopyTo
from boltpipe._features import BasicFeatureStore, DiskBasedFeature, TorchBasedFeature
from boltpipe._fetcher import FeatureFetcher
from boltpipe._graph import FusedCSCSamplingGraph, from_edges, fused_csc_sampling_graph
from boltpipe._items import DistributedItemSampler, ItemSampler, ItemSet
from boltpipe._links import UniformNegativeSampler, exclude_seed_edges
from boltpipe._loader import DataLoader
from boltpipe._minibatch import CSCFormatBase, MiniBatch, PyGLayerData, SampledSubgraph
from boltpipe._neighbors import NeighborSampler
from boltpipe._pipe import MiniBatchTransformer, Pipe
from boltpipe._threads import Prefetcher
from boltpipe._torch_pipes import find_dps, replace_dp, traverse_dps

__all__ = [
    "BasicFeatureStore",
    "CSCFormatBase",
    "CopyTo",
    "DataLoader",
    "DiskBasedFeature",
    "DistributedItemSampler",
    "FeatureFetcher",
    "FusedCSCSamplingGraph",
    "ItemSampler",
    "ItemSet",
    "MiniBatch",
    "MiniBatchTransformer",
    "NeighborSampler",
    "Pipe",
    "Prefetcher",
    "PyGLayerData",
    "SampledSubgraph",
    "TorchBasedFeature",
    "UniformNegativeSampler",
    "exclude_seed_edges",
    "find_dps",
    "from_edges",
    "fused_csc_sampling_graph",
    "replace_dp",
    "traverse_dps",
]
