"""The DataLoader as a datapipe among others."""

import warnings
from collections import namedtuple

import pytest
import torch
from torch.utils.data import IterDataPipe
from torch.utils.data.datapipes.iter import IterableWrapper
from torch.utils.data.graph import traverse_dps

import boltpipe as bp
from tests.loader.batches import one_batch, plain, seeds_of


def stages(pipe):
    return [type(each).__name__ for each in bp.find_dps(bp.traverse_dps(pipe), IterDataPipe)][::-1]


def test_a_loader_is_a_datapipe_with_a_length(make_pipe):
    loader = bp.DataLoader(make_pipe())
    assert isinstance(loader, IterDataPipe)
    assert not isinstance(loader, torch.utils.data.DataLoader)
    chained = loader.map(lambda batch: len(batch.seeds)).transform(str)
    assert (len(loader), len(chained), "".join(chained)) == (7, 7, "8888882")


def test_machinery_enters_the_graph_only_when_asked_for(make_pipe):
    pipe = make_pipe()
    own = ["ItemSampler", "NeighborSampler", "FeatureFetcher", "CopyTo"]
    assert stages(bp.DataLoader(pipe)) == [*own, "DataLoader"]
    assert stages(bp.DataLoader(pipe, num_workers=2, num_threads=2)) == [
        *own[:2],
        *["WorkerPool", "FeatureFetcher", "ThreadPool", "CopyTo", "DataLoader"],
    ]
    assert stages(pipe) == own
    assert plain(pipe) == plain(make_pipe())


def test_torch_traverses_a_loader_to_the_same_graph(make_pipe):
    loader = bp.DataLoader(make_pipe().map(str).zip(make_pipe()), num_workers=2)
    assert traverse_dps(loader) == bp.traverse_dps(loader)


def test_replace_dp_leaves_the_old_graph_working():
    first, second = one_batch([1]), one_batch([2])
    pipe = first.concat(one_batch([3])).map(lambda batch: batch).transform(lambda batch: batch)
    ((changed, _),) = bp.replace_dp(bp.traverse_dps(pipe), first, second).values()
    assert (seeds_of(changed), seeds_of(pipe)) == ([[2], [3]], [[1], [3]])
    with pytest.raises(ValueError, match="not in this graph"):
        bp.replace_dp(bp.traverse_dps(pipe), second, first)


def test_any_datapipe_of_minibatches_can_be_sampled_from(graph):
    given = [bp.MiniBatch(seeds=torch.arange(20))]
    pipe = bp.NeighborSampler(IterableWrapper(given, deepcopy=False), graph, [1])
    assert plain(pipe) != plain(pipe)
    assert given[0].sampled_subgraphs is None
    with pytest.raises(ValueError, match="starts with an ItemSampler"):
        bp.DataLoader(pipe, num_workers=1)


def test_a_subclass_with_its_own_iteration_is_obeyed():
    class Twice(bp.MiniBatchTransformer):
        def __iter__(self):
            for batch in self.datapipe:
                yield from (batch, batch)

    assert seeds_of(bp.DataLoader(Twice(one_batch([1]), str), num_threads=2)) == [[1], [1]]


def test_a_pipe_of_ones_own_needs_only_an_iteration(graph):
    class Stream(bp.Pipe):
        def __iter__(self):
            yield bp.MiniBatch(seeds=torch.tensor([4]))

    assert seeds_of(list(Stream())) == seeds_of(list(Stream().sample_neighbor(graph, [1]))) == [[4]]
    with pytest.raises(TypeError, match="Stream keeps no place"):
        Stream().state_dict()


def test_copy_to_reaches_every_tensor(make_pipe):
    class Movable:
        def to(self, device):
            return f"on {device}"

    def decorate(batch):
        batch.extra = {"pair": namedtuple("Pair", "a b")(torch.ones(1), "text"), "other": Movable()}
        return batch

    batch = next(iter(make_pipe().transform(decorate).copy_to("meta")))
    outer, inner = batch.sampled_subgraphs
    moved = [batch.labels, batch.node_features["x"], batch.edge_features[1]["e"], outer.sampled_csc.indptr]
    assert all(tensor.is_meta for tensor in [*moved, batch.extra["pair"].a])
    assert (batch.extra["pair"].b, batch.extra["other"]) == ("text", "on meta")
    assert outer.original_column_node_ids is inner.original_row_node_ids
    assert next(iter(make_pipe().transform(decorate).copy_to("cpu"))).extra["other"] == "on cpu"


def test_mistakes_in_a_pipe_are_named(graph):
    with pytest.raises(TypeError, match="returned None"):
        list(one_batch([0]).transform(lambda batch: None))
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        list(one_batch([0]).transform(lambda batch: next(iter([]))))
    with pytest.raises(TypeError, match="expected a datapipe"):
        bp.DataLoader([1, 2])
    with pytest.raises(ValueError, match="num_workers must be between 0 and 1024"):
        bp.DataLoader(one_batch([0]), 10**6)
    with pytest.raises(ValueError, match="multiprocessing_context must be one of"):
        bp.DataLoader(one_batch([0]), 1, multiprocessing_context="threads")
    with pytest.raises(ValueError, match="already runs through a DataLoader"):
        bp.DataLoader(bp.DataLoader(one_batch([0]), 1), 1)
    with pytest.raises(RuntimeError, match="cannot copy to cuda:99"):
        one_batch([0]).copy_to("cuda:99")
    with pytest.raises(ValueError, match="put copy_to after sampling"):
        list(one_batch([0]).copy_to("meta").transform(lambda batch: batch).sample_neighbor(graph, [1]))


def test_a_loader_warns_if_sampling_stays_out_of_its_workers(graph):
    with pytest.warns(UserWarning, match="sampling does not run in this loader's workers"):
        bp.DataLoader(one_batch([0]).prefetch().sample_neighbor(graph, [1]), 1)


def test_a_deprecation_warning_fails_a_test():
    with pytest.raises(FutureWarning, match="deprecated"):
        warnings.warn("this datapipe is deprecated", FutureWarning, stacklevel=1)
