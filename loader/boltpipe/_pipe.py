"""The base of every boltpipe datapipe.

The stages are ordinary methods, not names in torch's global registry, which DGL also writes to. Within a
run of our own pipes, batches pass through `_open` and skip torch's bookkeeping for each stage.

Each method imports its stage when it is called, since the stages subclass `Pipe`. A registry of methods would
avoid that circle, and lose their type hints.
"""

import copy
import functools
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import torch

from boltpipe._epochs import Cursor, Epoch, choose_seed
from boltpipe._kernels.draws import derive
from boltpipe._minibatch import MiniBatch
from boltpipe._torch_pipes import IterDataPipe, find_dps, traverse_dps

if TYPE_CHECKING:
    from boltpipe._features import BasicFeatureStore
    from boltpipe._fetcher import FeatureNames
    from boltpipe._graph import FusedCSCSamplingGraph

Stream = Generator[Any, None, None]


class Pipe(IterDataPipe[Any]):
    """A datapipe that the stages of boltpipe can be chained to."""

    def _open(self, epoch: Epoch) -> Stream:
        raise NotImplementedError

    def _source(self) -> "Source":
        raise TypeError(
            f"{type(self).__name__} keeps no place in an epoch: start the pipe with an ItemSampler"
        )

    def __len__(self) -> int:
        # `list` asks for a length first, and forgives no other error.
        raise TypeError(f"{type(self).__name__} has no length")

    def __iter__(self) -> Iterator[Any]:
        return _deliver(self, self._source()._cursor)

    def _then_on_cpu(self, add: Callable[["Pipe"], "Pipe"]) -> "Pipe":
        """This pipe followed by a stage of ours that works on the CPU."""
        return add(self)

    def __getattr__(self, name: str) -> Any:
        """torch's own stages, such as `map`, return pipes that ours can be chained to again."""
        if name.startswith("_"):  # torch probes for one with every batch
            raise AttributeError(name)
        build = super().__getattr__(name)

        @functools.wraps(build)
        def chain(*args: Any, **kwargs: Any) -> Any:
            result = build(*args, **kwargs)
            return as_pipe(result) if isinstance(result, IterDataPipe) else result

        return chain

    def sample_neighbor(
        self,
        graph: "FusedCSCSamplingGraph",
        fanouts: Sequence[Any],
        replace: bool = False,
        prob_name: str | None = None,
    ) -> "Pipe":
        """Sample a layer of incoming edges for each fanout. The last one applies to the seeds.

        With types, a number counts a node's edges of all types together. A dict by edge type, or a sequence
        in the order of their ids, gives each type its own.
        """
        from boltpipe._sampling.neighbors import NeighborSampler

        return self._then_on_cpu(lambda pipe: NeighborSampler(pipe, graph, fanouts, replace, prob_name))

    def sample_layer_neighbor(
        self,
        graph: "FusedCSCSamplingGraph",
        fanouts: Sequence[Any],
        replace: bool = False,
        prob_name: str | None = None,
        *,
        layer_dependency: bool = False,
    ) -> "Pipe":
        """Like `sample_neighbor`, but the nodes of a layer prefer the same neighbours (LABOR).

        With `layer_dependency`, all layers do.
        """
        from boltpipe._sampling.neighbors import LayerNeighborSampler

        return self._then_on_cpu(
            lambda pipe: LayerNeighborSampler(
                pipe, graph, fanouts, replace, prob_name, layer_dependency=layer_dependency
            )
        )

    def sample_uniform_negative(
        self, graph: "FusedCSCSamplingGraph", negative_ratio: int, *, allow_edges: bool = False
    ) -> "Pipe":
        """Add `negative_ratio` pairs for each seed pair, with its source and a random target.

        Unless `allow_edges`, none is an edge of the graph, a seed pair of the batch, or a loop.
        """
        from boltpipe._sampling.negatives import UniformNegativeSampler

        return self._then_on_cpu(
            lambda pipe: UniformNegativeSampler(pipe, graph, negative_ratio, allow_edges=allow_edges)
        )

    def exclude_seed_edges(
        self, include_reverse_edges: bool = False, reverse_etypes_mapping: Mapping[Any, Any] | None = None
    ) -> "Pipe":
        """Keep the sampler before this from picking the edges that join a seed pair, in every layer."""
        from boltpipe._sampling.exclusion import exclude_seed_edges

        return self.transform(
            functools.partial(
                exclude_seed_edges,
                include_reverse_edges=include_reverse_edges,
                reverse_etypes_mapping=reverse_etypes_mapping,
            )
        )

    def fetch_feature(
        self,
        feature_store: "BasicFeatureStore",
        node_feature_keys: "FeatureNames" = None,
        edge_feature_keys: "FeatureNames" = None,
    ) -> "Pipe":
        """Attach the named features of the input nodes, and of each layer's edges. With types, give dicts."""
        from boltpipe._fetcher import FeatureFetcher

        return self._then_on_cpu(
            lambda pipe: FeatureFetcher(pipe, feature_store, node_feature_keys, edge_feature_keys)
        )

    def transform(self, transformer: Callable[[Any], Any]) -> "Pipe":
        """Replace each batch with `transformer(batch)`."""
        from boltpipe._sampling.neighbors import fold_exclusion

        folded = fold_exclusion(self, transformer) if callable(transformer) else None
        return MiniBatchTransformer(self, transformer) if folded is None else folded

    def copy_to(self, device: torch.device | str | int) -> "Pipe":
        """Move each batch to `device`. Copies to a GPU overlap with the work on the batch before."""
        from boltpipe._devices import CopyTo

        return CopyTo(self, device)

    def prefetch(self, buffer_size: int = 2) -> "Pipe":
        """Run everything upstream in a thread, up to `buffer_size` batches ahead."""
        from boltpipe._threads import Prefetcher

        return Prefetcher(self, buffer_size)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next iteration. Without this, epochs count up from 0."""
        for source in find_dps(traverse_dps(self), Source):
            source._cursor.set_epoch(epoch)

    def state_dict(self) -> dict[str, int]:
        """The place after the last batch that was received, as plain integers."""
        source = self._source()
        return source._cursor.save(source._layout(), len(source))

    def load_state_dict(self, state_dict: Mapping[str, int]) -> None:
        """Make the next iteration go on from a saved place, with the saved seed."""
        source = self._source()
        source._cursor.load(state_dict, source._layout(), len(source))


def _deliver(pipe: Pipe, cursor: Cursor) -> Stream:
    # Not before the first batch is asked for: frameworks call `iter` only to see whether they can.
    epoch = cursor.begin()
    with closing(pipe._open(epoch)) as stream:
        for batch in stream:
            epoch.delivered += 1
            yield batch
    epoch.exhausted = True


class Source(Pipe):
    """The start of a run of our pipes. It counts the epochs."""

    def __init__(self, seed: int) -> None:
        self._cursor = Cursor(seed)

    def _source(self) -> "Source":
        return self

    def _layout(self) -> dict[str, int]:
        """What must be equal for a saved place to mean the same."""
        raise NotImplementedError


class ForeignSource(Source):
    """Any other datapipe, as the start of a run of ours."""

    def __init__(self, datapipe: IterDataPipe[Any]) -> None:
        upstream = find_dps(traverse_dps(datapipe), Source)
        super().__init__(derive(upstream[0]._cursor.seed, 1) if upstream else choose_seed(None))
        self.datapipe = datapipe

    def __len__(self) -> int:
        return len(self.datapipe)

    def _layout(self) -> dict[str, int]:
        raise TypeError(
            f"a pipe that runs through {self.datapipe!r} has no place to save or load: "
            "start it with an ItemSampler, and use transform in place of map"
        )

    def _open(self, epoch: Epoch) -> Stream:
        return _adopt(iter(self.datapipe), epoch)


def _adopt(items: Iterator[Any], epoch: Epoch) -> Stream:
    for index, item in enumerate(items):
        if isinstance(item, MiniBatch):
            # Stages write to a batch, and the other pipe may yield this one again.
            item = copy.copy(item)
            if item._key is None:
                item._key = derive(epoch.key, index)
        yield item


def is_native(datapipe: Any) -> bool:
    """A subclass with an `__iter__` of its own must be iterated like any other datapipe."""
    return isinstance(datapipe, Pipe) and type(datapipe).__iter__ is Pipe.__iter__


def as_pipe(datapipe: Any) -> Pipe:
    if not isinstance(datapipe, IterDataPipe):
        raise TypeError(f"expected a datapipe, such as an ItemSampler, not {type(datapipe).__name__}")
    return datapipe if isinstance(datapipe, Pipe) and is_native(datapipe) else ForeignSource(datapipe)


class Stage(Pipe):
    """A pipe that yields one batch for each batch of `datapipe`."""

    _uses_cuda = False

    def __init__(self, datapipe: IterDataPipe[Any]) -> None:
        self.datapipe = as_pipe(datapipe)

    @property
    def _upstream(self) -> Pipe:
        # `replace_dp` may have put any datapipe here.
        upstream = self.datapipe = as_pipe(self.datapipe)
        return upstream

    def _source(self) -> Source:
        return self._upstream._source()

    def __len__(self) -> int:
        return len(self._upstream)

    def _open(self, epoch: Epoch) -> Stream:
        return self._upstream._open(epoch)


class Step:
    """One stage's work on one batch. It keeps no state, so any thread or process may do it."""

    def __call__(self, batch: Any) -> Any:
        raise NotImplementedError

    def load_kernels(self) -> None:
        """Compile now, so that forked workers need not each do so."""

    def checksum(self) -> int:
        """Of the data that the user may change, and that a worker would go on reading as it was."""
        return 0


class UserStep(Step):
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __call__(self, batch: Any) -> Any:
        try:
            result = self._function(batch)
        except StopIteration as error:
            raise RuntimeError(f"the transformer {self._function!r} raised StopIteration") from error
        if result is None:
            raise TypeError(f"the transformer {self._function!r} returned None: it must return the batch")
        if isinstance(result, MiniBatch) and result._key is None and isinstance(batch, MiniBatch):
            result._key = batch._key
        return result


class MiniBatchTransformer(Stage):
    """Applies `transformer` to each batch."""

    def __init__(self, datapipe: IterDataPipe[Any], transformer: Callable[[Any], Any]) -> None:
        if not callable(transformer):
            raise TypeError(f"transformer must be callable, not {type(transformer).__name__}")
        super().__init__(datapipe)
        self._step = transformer if isinstance(transformer, Step) else UserStep(transformer)

    def _open(self, epoch: Epoch) -> Stream:
        head, steps = split_steps(self)
        return _apply_all(head._open(epoch), steps)


def split_steps(pipe: Pipe) -> tuple[Pipe, list[Step]]:
    """The steps at the end of `pipe`, in order, and the pipe that feeds them."""
    steps: list[Step] = []
    while isinstance(pipe, MiniBatchTransformer):
        steps.insert(0, pipe._step)
        pipe = pipe._upstream
    return pipe, steps


def run_steps(steps: Sequence[Step], batch: Any) -> Any:
    for step in steps:
        batch = step(batch)
    return batch


def _apply_all(stream: Stream, steps: Sequence[Step]) -> Stream:
    with closing(stream):
        for batch in stream:
            yield run_steps(steps, batch)
