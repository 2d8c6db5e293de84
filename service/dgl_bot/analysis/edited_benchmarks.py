"""Which benchmarks were themselves edited between two commits. Pure."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath

from dgl_bot.config.suites import Suite
from dgl_runner.suite_kinds import SUITE_KINDS

_MOST = 200
_SHAPE_A_RUN = {"kind", "path", "run", "args", "env"}


def beginnings(
    name: str, suite: Suite, earlier: Suite | None, edited: Iterable[str], is_known: Callable[[str], bool]
) -> list[str]:
    """How their names begin. `is_known` says whether any benchmark's name begins in some way."""
    everything = f"{name}."
    if earlier and earlier.model_dump(include=_SHAPE_A_RUN) != suite.model_dump(include=_SHAPE_A_RUN):
        return [everything]
    found = set(_of_files(everything, suite, map(PurePosixPath, edited), is_known)) if suite.path else set()
    return [everything] if everything in found or len(found) > _MOST else sorted(found)


def _of_files(
    everything: str, suite: Suite, edited: Iterable[PurePosixPath], is_known: Callable[[str], bool]
) -> Iterator[str]:
    home = PurePosixPath(suite.path)
    for file in edited:
        if file == home or (file.name == "conftest.py" and file.parent in (home, *home.parents)):
            yield everything
        elif home in file.parents and file.suffix not in (".md", ".rst"):
            module = everything + ".".join(file.relative_to(home).with_suffix("").parts) + "."
            if file.suffix == ".py" and is_known(module):
                yield module
            elif not SUITE_KINDS[suite.kind].files:  # Otherwise it may be the code under test.
                yield everything
