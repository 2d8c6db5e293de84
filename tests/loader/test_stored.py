"""What earlier releases saved. The files in `stored` must never be made again."""

import io
from pathlib import Path

import pytest
import torch

import boltpipe as bp
from tests.loader.batches import plain

pytestmark = pytest.mark.slow


def load(name):
    return torch.load(Path(__file__).parent / "stored" / name, weights_only=False)


def test_what_the_first_release_saved_opens_and_gives_its_batch():
    saved = load("first_release.pt")
    graph, sampler = saved["graph"], bp.ItemSampler(saved["items"], 2, seed=0)
    (batch,) = sampler.sample_neighbor(graph, [-1]).fetch_feature(saved["store"], ["x"])
    assert plain(batch) == plain(saved["batch"])
    assert batch.node_features["x"].tolist() == [0, 1, 4, 5, 2, 3]
    assert saved["count"][:].tolist() == [0, 1, 2]
    assert next(iter(sampler.sample_neighbor(graph, [1], prob_name="w"))).edge_ids(0).tolist() == [3, 0]
    with pytest.raises(ValueError, match="does not say in which order"):
        graph.add_edge_attribute("v", [0.0, 1, 1, 0])


def test_a_saved_graph_with_types_opens():
    saved = load("with_types.pt")
    pipe = bp.ItemSampler(saved["items"], 2).sample_neighbor(saved["graph"], [-1], prob_name="w")
    (batch,) = pipe.fetch_feature(saved["store"], {"a": ["x"]})
    assert plain([batch.edge_ids(0), batch.node_features]) == [{"a:r:b": [0]}, {("a", "x"): [6]}]


def test_a_graphs_tensors_are_saved_as_plain_data_and_build_it_again():
    graph = bp.from_edges(torch.tensor([2, 0], dtype=torch.int32), [1, 0], edge_attributes={"w": [5.0, 6]})
    torch.save([graph.csc_indptr, graph.indices, graph.edge_attributes], file := io.BytesIO())
    indptr, indices, attributes = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    again = bp.fused_csc_sampling_graph(indptr, indices, edge_attributes=attributes)
    assert plain(dict(again.edge_attributes)) == {"_ORIGINAL_EDGE_ID": [1, 0], "w": [6, 5]}
