"""The only module that touches torch's datapipe API, and the tools for graphs of datapipes."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

from torch.utils.data import IterDataPipe, MapDataPipe, get_worker_info

__all__ = ["IterDataPipe", "clone", "find_dps", "in_torch_worker", "replace_dp", "traverse_dps"]

DataPipeGraph: TypeAlias = dict[int, tuple[Any, "DataPipeGraph"]]
_P = TypeVar("_P")


def traverse_dps(datapipe: IterDataPipe[Any]) -> DataPipeGraph:
    """The graph that ends in `datapipe`, as `{id(pipe): (pipe, the graph of its sources)}`.

    torch's function of this name gives the same graph, but by pickling each pipe, with its tensors.
    """
    if not isinstance(datapipe, IterDataPipe | MapDataPipe):
        raise TypeError(f"expected a datapipe, not {type(datapipe).__name__}")
    return _graph_of([datapipe], frozenset())


def _graph_of(held: Iterable[Any], on_the_way: frozenset[int]) -> DataPipeGraph:
    graph: DataPipeGraph = {}
    for each in held:
        if id(each) in on_the_way:
            continue
        if type(each) in (list, tuple, set, dict):
            graph |= _graph_of(each.values() if type(each) is dict else each, on_the_way | {id(each)})
        elif isinstance(each, IterDataPipe | MapDataPipe):
            graph[id(each)] = each, _graph_of(vars(each).values(), on_the_way | {id(each)})
    return graph


def in_torch_worker() -> bool:
    return get_worker_info() is not None


def find_dps(graph: DataPipeGraph, dp_type: type[_P]) -> list[_P]:
    """Every datapipe in `graph` that is a `dp_type`, once each, from the end towards the sources."""
    return list({id(pipe): pipe for pipe in _walk(graph) if isinstance(pipe, dp_type)}.values())


def replace_dp(graph: DataPipeGraph, old_datapipe: Any, new_datapipe: Any) -> DataPipeGraph:
    """A graph that has `new_datapipe` in place of `old_datapipe`.

    The datapipes downstream of it are copied, so the ones in `graph` go on working as before.
    """
    if len(graph) != 1:
        raise ValueError(f"the graph must end in one datapipe, not {len(graph)}")
    if not any(pipe is old_datapipe for pipe in _walk(graph)):
        raise ValueError(f"{old_datapipe!r} is not in this graph")
    swaps = {id(old_datapipe): new_datapipe}

    def rebuild(pipe: Any, sources: DataPipeGraph) -> Any:
        if id(pipe) not in swaps:
            changed = [rebuild(*source) is not source[0] for source in sources.values()]
            swaps[id(pipe)] = clone(pipe) if any(changed) else pipe
            if any(changed):
                vars(swaps[id(pipe)]).update({name: _swap(held, swaps) for name, held in vars(pipe).items()})
        return swaps[id(pipe)]

    return traverse_dps(rebuild(*next(iter(graph.values()))))


def clone(pipe: _P) -> _P:
    """A shallow copy. `copy.copy` would run the pipe's pickling hooks."""
    twin = object.__new__(type(pipe))
    vars(twin).update(vars(pipe))
    return twin


def _walk(graph: DataPipeGraph) -> Iterator[Any]:
    for pipe, sources in graph.values():
        yield pipe
        yield from _walk(sources)


def _swap(held: Any, swaps: dict[int, Any]) -> Any:
    if type(held) in (list, tuple, set):
        return type(held)(_swap(item, swaps) for item in held)
    if type(held) is dict:
        return {name: _swap(item, swaps) for name, item in held.items()}
    return swaps.get(id(held), held)
