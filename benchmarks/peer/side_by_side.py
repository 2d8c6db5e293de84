"""dgl-bot beside Buildbot, stock and pooled, on the same work. Linux only.

    benchmarks/peer/install.sh PEER
    python -m benchmarks.peer.side_by_side PEER

All three run throughout, and take turns at each measurement.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Literal, TypeVar

from benchmarks.peer.contenders import Buildbot, Contender, DglBot
from benchmarks.peer.work import CLIENTS, Work, memory

_T = TypeVar("_T")
_MEASURES = ("latency", "memory", "cancel", "builds", "log", "webhooks")
_WARM_UPS, _STARTS, _CANCELS, _WEBHOOKS = 4, 30, 11, 15_000
_BURST_SECONDS = 30
"""Long enough that each contender is deciding, building and reporting for nearly all of it."""


def _row(
    measure: str, values: Sequence[float], unit: str, better: Literal["more", "less"] | None = "less"
) -> None:
    ours, last = values[0], values[-1]
    ratio = "" if better is None else f"{ours / last if better == 'more' else last / ours:.2f}"
    cells = [f"{value:,.{0 if value >= 100 else 1}f} {unit}".strip() for value in values]
    print(f"| {measure} | {' | '.join(cells)} | {ratio} |", flush=True)


def compare(work: Work, field: Sequence[Contender], options: argparse.Namespace) -> None:
    def in_turns(times: int, measure: Callable[[Contender], _T]) -> list[Sequence[_T]]:
        return list(zip(*([measure(each) for each in field] for _ in range(times)), strict=True))

    print(f"| Measure | {' | '.join(each.name for each in field)} | Times better than the last |")
    print("|---" * (len(field) + 2) + "|")
    in_turns(1, lambda each: work.builds_a_second(each, _WARM_UPS))  # the first clones are not timed
    if "latency" in options.measures:
        cuts = [
            statistics.quantiles(each, n=20, method="inclusive")
            for each in in_turns(_STARTS, work.first_command)
        ]
        _row("Webhook to first command, p50", [1000 * each[9] for each in cuts], "ms")
        _row("Webhook to first command, p95", [1000 * each[18] for each in cuts], "ms")
    if "memory" in options.measures:
        _row("Idle memory, service", [memory(each.processes[0]) for each in field], "MiB")
        _row("Idle memory, runner", [max(map(memory, each.processes[1:])) for each in field], "MiB")
    if "cancel" in options.measures:
        seconds = in_turns(_CANCELS, work.cancel)
        _row("Cancel to process dead, p50", [1000 * statistics.median(each) for each in seconds], "ms")
    if "builds" in options.measures:
        rates = in_turns(options.rounds, lambda each: work.builds_a_second(each, options.builds))
        _row("No-op builds a second", [statistics.median(each) for each in rates], "", "more")
    if "log" in options.measures:
        work.write_log(100_000_000)
        logs = in_turns(options.rounds, work.log)
        _row("A 100 MB log", [statistics.median(rate for rate, _ in each) for each in logs], "MB/s", "more")
        _row("The service's growth meanwhile", [max(mib for _, mib in each) for each in logs], "MiB", None)
    if "webhooks" in options.measures:
        bursts = [work.webhooks_a_second(each, _WEBHOOKS, _BURST_SECONDS) for each in field]
        _row(f"Webhooks accepted a second, {CLIENTS} clients", [rate for rate, _ in bursts], "", "more")
        _row("Builds that ended meanwhile", [ended for _, ended in bursts], "", None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer", type=Path, help="Buildbot's environment")
    parser.add_argument("--against", nargs="+", choices=("stock", "pooled"), default=["stock", "pooled"])
    parser.add_argument("--measures", nargs="+", choices=_MEASURES, default=_MEASURES)
    parser.add_argument("--builds", type=int, default=50, help="in each burst")
    parser.add_argument("--rounds", type=int, default=3, help="bursts of builds, and logs")
    options = parser.parse_args()
    if not (options.peer / "bin/buildbot").exists():
        parser.error(f"Buildbot is not installed: run benchmarks/peer/install.sh {options.peer}")
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        work = Work(
            folder, _STARTS, _CANCELS, options.rounds, _WARM_UPS + options.builds * options.rounds + _WEBHOOKS
        )
        field: list[Contender] = [DglBot("dgl-bot", folder / "dgl-bot", work.repository)]
        for kind in options.against:
            field.append(
                Buildbot(f"Buildbot, {kind}", folder / kind, work.repository, options.peer, kind == "pooled")
            )
        for contender in field:
            stack.enter_context(closing(contender)).start(work.shared)
        compare(work, field, options)


if __name__ == "__main__":
    main()
