"""Reads the folder in which asv keeps its results, in either of its formats."""

import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from dgl_runner.measure.harness.names import distinct, stable
from dgl_runner.protocol import MAX_BENCHMARKS, Hardware
from dgl_runner.text import MAX_NAME_CHARS, clip, parse_size

MAX_FILE_BYTES = 256 * 2**20
_DESCRIPTIONS = ("benchmarks.json", "machine.json")
_LARGEST = 1e100
_UNITS = {"time": "seconds", "timeraw": "seconds", "mem": "bytes", "peakmem": "bytes"}


class ResultsError(Exception):
    pass


@dataclass(frozen=True)
class Value:
    name: str
    """With its parameters, and without a suite."""
    unit: str
    value: float
    error: float
    """Half the width of its 99% interval, or 0 without one."""
    version: str | None


@dataclass(frozen=True)
class Run:
    """One commit, in one environment of one machine."""

    commit: str
    date: float
    instance: str
    hardware: Hardware
    values: list[Value]


class _Stats(BaseModel):
    ci_99: tuple[float, float] = (0, 0)


class _Entry(BaseModel):
    result: list[float | None] | float | None = None
    params: list[list[str]] | None = None
    version: str | None = None
    stats: list[_Stats | None] | _Stats | None = None
    """In format 1."""
    stats_ci_99_a: list[float | None] | None = None
    stats_ci_99_b: list[float | None] | None = None

    def errors(self) -> Iterator[float]:
        ends = [each.ci_99 if each else (0, 0) for each in self.stats] if isinstance(self.stats, list) else []
        for low, high in ends or zip(self.stats_ci_99_a or (), self.stats_ci_99_b or (), strict=False):
            width = abs((high or 0) - (low or 0))
            yield width / 2 if width < _LARGEST else _LARGEST
        yield from itertools.repeat(0)


class _File(BaseModel):
    version: Annotated[int, Field(ge=1, le=2)]
    commit_hash: Annotated[str, Field(pattern=r"^[0-9a-f]{7,64}$")]
    date: Annotated[float, Field(ge=0, lt=2.5e14)]
    env_name: str | None = None
    params: dict[str, Any] = {}
    result_columns: list[str] = []
    results: dict[str, Any]
    benchmark_version: dict[str, str | None] = {}

    def entry(self, name: str) -> _Entry:
        given = self.results[name]
        if self.version == 2:
            return _Entry.model_validate(dict(zip(self.result_columns, given or (), strict=False)))
        keys = given if isinstance(given, dict) else {"result": given}
        return _Entry.model_validate(keys | {"version": self.benchmark_version.get(name)})


def files_in(folder: Path) -> list[Path]:
    """`folder` is asv's `results_dir`, one machine's folder in it, or a folder that holds it."""
    if not folder.is_dir():
        raise ResultsError(f"{folder} is not a folder.")
    for place in (folder / "results", folder / ".asv/results", folder):
        for pattern in ("*/*.json", "*.json"):
            found = [path for path in place.glob(pattern) if re.match(r"[0-9a-f]{7,8}-", path.name)]
            if found:
                return sorted(found)
    raise ResultsError(
        f"{folder} holds no results of asv. Those lie in files such as MACHINE/0123abcd-py3.12.json."
    )


def _load(path: Path) -> Any:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ResultsError(f"{path}: the file is over the limit of {MAX_FILE_BYTES // 2**20} MiB.")
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ResultsError(f"{path}: this is not valid JSON: {error}.") from None


def described_beside(file: Path) -> dict[str, dict[str, Any]]:
    """The benchmarks that the suite had at its last run. Only there does asv keep their units."""
    path = file.absolute().parent.parent / "benchmarks.json"
    found = _load(path) if path.exists() else {}
    if not isinstance(found, dict):
        raise ResultsError(f"{path}: expected asv's list of benchmarks.")
    return {name: each for name, each in found.items() if isinstance(each, dict)}


def read(path: Path, described: Mapping[str, dict[str, Any]]) -> Run:
    try:
        file = _File.model_validate(_load(path))
        values = list(itertools.islice(_values(file, described), MAX_BENCHMARKS + 1))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ResultsError(
            f"{path}: this is no result of asv's formats 1 or 2, at `{place}`: {first['msg']}."
        ) from None
    except TypeError:
        raise ResultsError(f"{path}: in format 2, each of its `results` is a list.") from None
    if len(values) > MAX_BENCHMARKS:
        raise ResultsError(f"{path}: it has over {MAX_BENCHMARKS:,} values, which is the limit.")
    machine = file.params.get("machine") or path.absolute().parent.name
    environment = file.env_name or path.stem.partition("-")[2]
    instance = clip(f"{machine}, {environment}", MAX_NAME_CHARS)
    return Run(file.commit_hash, file.date / 1000, instance, _hardware(file.params), values)


def _values(file: _File, described: Mapping[str, dict[str, Any]]) -> Iterator[Value]:
    taken: set[str] = set()
    for name in file.results:
        entry, kind = (
            file.entry(name),
            re.match(r"[A-Z]?[a-z]*", name.rpartition(".")[2].replace("PeakMem", "peakmem")),
        )
        unit = described.get(name, {}).get("unit") or _UNITS.get(kind[0].lower() if kind else "", "unit")
        results = entry.result if isinstance(entry.result, list) else [entry.result]
        for texts, value, error in zip(
            itertools.product(*entry.params or ()), results, entry.errors(), strict=False
        ):
            full = stable(" ".join(f"{name}[{', '.join(texts)}]".split()) if texts else name, {})
            taken.add(full := distinct(full, taken))
            # `null` is a failure, and NaN a skip.
            if value is not None and not math.isnan(value) and abs(value) <= _LARGEST:
                yield Value(full, clip(str(unit), 100), value, error, entry.version)


def _hardware(params: Mapping[str, Any]) -> Hardware:
    """asv has these as its user typed them."""
    cores = memory = 0
    with suppress(ValueError):
        cores = int(str(params.get("num_cpu")))
    with suppress(ValueError):
        ram = str(params.get("ram"))
        memory = int(ram) * 1024 if ram.isdecimal() else parse_size(ram)
    os, cpu = (clip(str(params.get(key) or "unknown"), 200) for key in ("os", "cpu"))
    return Hardware(os=os, cpu=cpu, cores=cores if 0 < cores < 2**31 else 0, memory_bytes=min(memory, 2**62))
