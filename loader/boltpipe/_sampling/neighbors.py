"""Multi-hop neighbour sampling."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from boltpipe import _checks
from boltpipe._graph import FusedCSCSamplingGraph
from boltpipe._kernels.draws import derive
from boltpipe._minibatch import CSCFormatBase, MiniBatch, SampledSubgraph, take_key
from boltpipe._pipe import MiniBatchTransformer, Pipe, Stage, Step, UserStep, is_native
from boltpipe._sampling import hops
from boltpipe._sampling.exclusion import Exclusion, banned_edges, exclude_seed_edges
from boltpipe._sampling.pickers import LaborPicker, Picker
from boltpipe._sampling.seeds import Ids, check_typed_alike, first_nodes, first_nodes_by_type
from boltpipe._torch_pipes import IterDataPipe, clone, replace_dp, traverse_dps
from boltpipe._types import by_edge_type


class NeighborSampler(MiniBatchTransformer):
    """The stage behind `.sample_neighbor`."""

    _step: "_SampleLayers"

    def __init__(
        self,
        datapipe: IterDataPipe[Any],
        graph: FusedCSCSamplingGraph,
        fanouts: Sequence[Any],
        replace: bool = False,
        prob_name: str | None = None,
    ) -> None:
        super().__init__(datapipe, _SampleLayers(Picker(graph, replace, prob_name), fanouts))


class LayerNeighborSampler(NeighborSampler):
    """The stage behind `.sample_layer_neighbor`."""

    def __init__(
        self,
        datapipe: IterDataPipe[Any],
        graph: FusedCSCSamplingGraph,
        fanouts: Sequence[Any],
        replace: bool = False,
        prob_name: str | None = None,
        *,
        layer_dependency: bool = False,
    ) -> None:
        step = _SampleLayers(LaborPicker(graph, replace, prob_name), fanouts, bool(layer_dependency))
        MiniBatchTransformer.__init__(self, datapipe, step)


class _SampleLayers(Step):
    def __init__(self, picker: Picker, fanouts: Any, layers_draw_alike: bool = False) -> None:
        if not hasattr(fanouts, "__len__") or isinstance(fanouts, Mapping):
            raise TypeError(f"fanouts must be a list with a number for each layer, not {fanouts!r}")
        _checks.integer("the number of fanouts", len(fanouts), 1, _checks.MAX_LAYERS)
        self._picker, self._graph = picker, picker.graph
        types = self._graph._types()
        self._plans = [hops.Plan(types, _fanout(self._graph, each)) for each in fanouts][::-1]
        self._layers_draw_alike = layers_draw_alike
        self._exclusions: list[Exclusion] = []

    def excluding(self, exclusion: Exclusion) -> "_SampleLayers":
        exclusion.check(list(self._graph._types().relations))
        twin = copy.copy(self)
        twin._exclusions = [*self._exclusions, exclusion]
        return twin

    def checksum(self) -> int:
        return self._picker.checksum()

    def load_kernels(self) -> None:
        hops.load_kernels(self._picker, self._plans[0], bool(self._exclusions))

    def __call__(self, batch: MiniBatch) -> MiniBatch:
        _checks.instance("the input of sample_neighbor", batch, MiniBatch)
        check_typed_alike(batch, self._graph)
        layers = self._without_types(batch) if self._graph._typing is None else self._with_types(batch)
        batch.sampled_subgraphs = layers[::-1]
        batch.input_nodes = layers[-1].original_row_node_ids
        return batch

    def _without_types(self, batch: MiniBatch) -> list[SampledSubgraph]:
        picker, arrays, layers = self._picker, hops.plain_arrays(self._graph), []
        nodes = first_nodes(batch, len(arrays[0]) - 1, arrays[1].dtype, picker.pool)
        key, columns = take_key(batch), torch.from_numpy(nodes)
        bans = self._bans(batch, [nodes]) if self._exclusions else None
        for depth, plan in enumerate(self._plans):
            own_key = derive(key, 0 if self._layers_draw_alike else depth)
            offsets, edges, sources, nodes = hops.plain_hop(picker, arrays, own_key, nodes, 0, plan, bans)
            csc, rows = (
                CSCFormatBase(torch.from_numpy(offsets), torch.from_numpy(sources)),
                torch.from_numpy(nodes),
            )
            layers.append(SampledSubgraph(csc, columns, rows, torch.from_numpy(edges)))
            columns = rows
        return layers

    def _with_types(self, batch: MiniBatch) -> list[SampledSubgraph]:
        types, tensor, layers = self._graph._types(), torch.from_numpy, []
        nodes = first_nodes_by_type(batch, types, self._graph._indices.array().dtype, self._picker.pool)
        key, firsts = take_key(batch), [0] * len(nodes)
        bans = self._bans(batch, nodes) if self._exclusions else None
        columns = dict(zip(types.nodes, map(tensor, nodes), strict=True))
        for depth, plan in enumerate(self._plans):
            own_key = derive(key, 0 if self._layers_draw_alike else depth)
            offsets, edges, sources, nodes = hops.hop(self._picker, own_key, nodes, firsts, plan, bans)
            rows, cscs, ids = dict(zip(types.nodes, map(tensor, nodes), strict=True)), {}, {}
            for name, each in types.relations.items():
                cscs[name] = CSCFormatBase(tensor(offsets[each.number]), tensor(sources[each.number]))
                ids[name] = tensor(edges[each.number])
            layers.append(SampledSubgraph(cscs, columns, rows, ids))
            columns = dict(rows)
        return layers

    def _bans(self, batch: MiniBatch, seeds: list[Ids]) -> hops.Bans | None:
        if len(edges := banned_edges(self._graph, batch, self._exclusions)):
            return hops.Bans(edges, [len(each) for each in seeds])
        return None


def _fanout(graph: FusedCSCSamplingGraph, given: Any) -> int | list[int]:
    """One number for all edges, or one for each edge type in the order of their ids."""

    def number(value: Any) -> int:
        return _checks.integer("a fanout", value, -1, _checks.MAX_BATCH)

    given = given.tolist() if isinstance(given, torch.Tensor | np.ndarray) else given
    if not isinstance(given, Mapping | list | tuple):
        return number(given)
    if not isinstance(given, Mapping) and len(given) == 1:
        return number(given[0])
    if graph._typing is None:
        raise TypeError(f"a fanout must be an integer for a graph without types, not {given!r}")
    types = graph._types()
    if isinstance(given, Mapping):
        numbers = {
            types.relation(name).number: each for name, each in by_edge_type("a fanout", given).items()
        }
        if missing := [name for name, each in types.relations.items() if each.number not in numbers]:
            raise ValueError(f"a fanout lacks the edge types {missing}: give 0 for those that are not wanted")
        given = [numbers[at] for at in range(len(numbers))]
    if len(given) != len(types.relations):
        raise ValueError(
            f"a fanout has {len(given)} numbers, but the graph has {len(types.relations)} edge types"
        )
    return [number(each) for each in given]


def fold_exclusion(pipe: Pipe, transformer: Callable[[Any], Any]) -> Pipe | None:
    """If `transformer` excludes seed edges: `pipe`, with a sampler that never picks them.

    Removed afterwards, they would have used up the fanout.
    """
    call = transformer if isinstance(transformer, functools.partial) else functools.partial(transformer)
    if call.func is not exclude_seed_edges or call.args:
        return None
    graph, only_ours = traverse_dps(pipe), True
    while len(graph) == 1:
        ((stage, graph),) = graph.values()
        if isinstance(stage, NeighborSampler):
            twin = clone(stage)
            twin._step = stage._step.excluding(Exclusion(**call.keywords))
            ((folded, _),) = replace_dp(traverse_dps(pipe), stage, twin).values()
            # Someone else's stage in between may have added edges.
            return folded if only_ours else MiniBatchTransformer(folded, transformer)
        ours = isinstance(stage, Stage) and is_native(stage)
        only_ours &= ours and not isinstance(getattr(stage, "_step", None), UserStep)
    return None
