"""A datapipe loader for graph learning. The names below are public; modules that start with `_` are not."""

from boltpipe._devices import CopyTo
from boltpipe._edge_lists import from_edges
from boltpipe._features import BasicFeatureStore, DiskBasedFeature, Feature, TorchBasedFeature
from boltpipe._fetcher import FeatureFetcher
from boltpipe._graph import FusedCSCSamplingGraph, fused_csc_sampling_graph
from boltpipe._item_samplers import DistributedItemSampler, ItemSampler
from boltpipe._items import HeteroItemSet, ItemSet
from boltpipe._loader import DataLoader
from boltpipe._minibatch import CSCFormatBase, MiniBatch, PyGLayerData, SampledSubgraph
from boltpipe._pipe import MiniBatchTransformer, Pipe
from boltpipe._sampling.exclusion import exclude_seed_edges
from boltpipe._sampling.negatives import UniformNegativeSampler
from boltpipe._sampling.neighbors import LayerNeighborSampler, NeighborSampler
from boltpipe._threads import Prefetcher
from boltpipe._torch_pipes import find_dps, replace_dp, traverse_dps

__all__ = [
    "BasicFeatureStore",
    "CSCFormatBase",
    "CopyTo",
    "DataLoader",
    "DiskBasedFeature",
    "DistributedItemSampler",
    "Feature",
    "FeatureFetcher",
    "FusedCSCSamplingGraph",
    "HeteroItemSet",
    "ItemSampler",
    "ItemSet",
    "LayerNeighborSampler",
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
