"""What programs may count on. A later release may add to this, and never take away or reorder."""

import inspect

import boltpipe as bp

PROMISED = """
BasicFeatureStore(features)
BasicFeatureStore.keys(self)
BasicFeatureStore.read(self, domain, type_name, feature_name, ids=None)
BasicFeatureStore.size(self, domain, type_name, feature_name)
BasicFeatureStore.to(self, device)
BasicFeatureStore.update(self, domain, type_name, feature_name, value, ids=None)
CSCFormatBase(indptr, indices)
CopyTo(datapipe, device)
DataLoader(datapipe, num_workers=0, persistent_workers=True, *, num_threads=1, multiprocessing_context=None)
DataLoader.close(self)
DiskBasedFeature(path)
DiskBasedFeature.update(self, value, ids=None)
DistributedItemSampler(item_set, batch_size, *, drop_last=False, shuffle=False, drop_uneven_inputs=False, \
seed=None, rank=None, world_size=None)
Feature.read(self, ids)
FeatureFetcher(datapipe, feature_store, node_feature_keys=None, edge_feature_keys=None)
FusedCSCSamplingGraph(csc_indptr, indices, *, edge_attributes=None, node_type_offset=None, \
type_per_edge=None, node_type_to_id=None, edge_type_to_id=None)
FusedCSCSamplingGraph.add_edge_attribute(self, name, values)
FusedCSCSamplingGraph.csc_indptr
FusedCSCSamplingGraph.edge_attributes
FusedCSCSamplingGraph.edge_type_to_id
FusedCSCSamplingGraph.indices
FusedCSCSamplingGraph.node_type_offset
FusedCSCSamplingGraph.node_type_to_id
FusedCSCSamplingGraph.num_edges
FusedCSCSamplingGraph.num_nodes
FusedCSCSamplingGraph.total_num_edges
FusedCSCSamplingGraph.total_num_nodes
FusedCSCSamplingGraph.type_per_edge
HeteroItemSet(itemsets)
HeteroItemSet.names
ItemSampler(item_set, batch_size, *, drop_last=False, shuffle=False, seed=None)
ItemSampler.seed
ItemSet(items, names=None)
ItemSet.names
LayerNeighborSampler(datapipe, graph, fanouts, replace=False, prob_name=None, *, layer_dependency=False)
MiniBatch(seeds=None, labels=None, indexes=None, compacted_seeds=None, input_nodes=None, \
sampled_subgraphs=None, node_features=None, edge_features=None)
MiniBatch.edge_ids(self, layer_id)
MiniBatch.node_ids(self)
MiniBatch.num_layers(self)
MiniBatch.to(self, device, non_blocking=False)
MiniBatchTransformer(datapipe, transformer)
NeighborSampler(datapipe, graph, fanouts, replace=False, prob_name=None)
Pipe.copy_to(self, device)
Pipe.exclude_seed_edges(self, include_reverse_edges=False, reverse_etypes_mapping=None)
Pipe.fetch_feature(self, feature_store, node_feature_keys=None, edge_feature_keys=None)
Pipe.load_state_dict(self, state_dict)
Pipe.prefetch(self, buffer_size=2)
Pipe.sample_layer_neighbor(self, graph, fanouts, replace=False, prob_name=None, *, layer_dependency=False)
Pipe.sample_neighbor(self, graph, fanouts, replace=False, prob_name=None)
Pipe.sample_uniform_negative(self, graph, negative_ratio, *, allow_edges=False)
Pipe.set_epoch(self, epoch)
Pipe.state_dict(self)
Pipe.transform(self, transformer)
Prefetcher(datapipe, buffer_size=2)
PyGLayerData(x, edge_index, size)
SampledSubgraph(sampled_csc, original_column_node_ids, original_row_node_ids, original_edge_ids)
SampledSubgraph.to_pyg(self, x, *, layout=torch.strided)
TorchBasedFeature(torch_feature)
TorchBasedFeature.count(self)
TorchBasedFeature.read(self, ids=None)
TorchBasedFeature.size(self)
TorchBasedFeature.to(self, device)
TorchBasedFeature.update(self, value, ids=None)
UniformNegativeSampler(datapipe, graph, negative_ratio, *, allow_edges=False)
exclude_seed_edges(minibatch, include_reverse_edges=False, reverse_etypes_mapping=None)
find_dps(graph, dp_type)
from_edges(src, dst=None, num_nodes=None, *, edge_attributes=None)
fused_csc_sampling_graph(csc_indptr, indices, *, edge_attributes=None, node_type_offset=None, \
type_per_edge=None, node_type_to_id=None, edge_type_to_id=None)
replace_dp(graph, old_datapipe, new_datapipe)
traverse_dps(datapipe)
"""


def arguments(function, skipped=0):
    given = list(inspect.signature(function).parameters.values())[skipped:]
    plain = [each.replace(annotation=each.empty) for each in given if not each.name.startswith("_")]
    return str(inspect.Signature(plain))


def offered(name, thing):
    if not inspect.isclass(thing):
        yield name + arguments(thing)
        return
    if thing is not bp.Feature and (maker := vars(thing).get("__init__") or vars(thing).get("__new__")):
        yield name + arguments(maker, skipped=1)
    # What a private class hands down is public too.
    for owner in thing.__mro__:
        if owner is thing or (owner.__module__.startswith("boltpipe") and owner.__name__ not in bp.__all__):
            for member, value in vars(owner).items():
                if not member.startswith("_") and (isinstance(value, property) or inspect.isfunction(value)):
                    yield f"{name}.{member}" + ("" if isinstance(value, property) else arguments(value))


def test_the_public_names_are_the_promised_ones():
    assert {name for name in vars(bp) if not name.startswith("_")} - {"examples", "precompile", "pyg"} == set(
        bp.__all__
    )
    found = [line for name in bp.__all__ for line in offered(name, getattr(bp, name))]
    assert sorted(found) == PROMISED.strip().splitlines()
