"""The issues that the bot opens for slowdowns of the default branch, and what it adds to them."""

from collections.abc import Mapping, Sequence
from typing import Any

from dgl_bot.analysis.steps import ChangePoint
from dgl_bot.forges.protocol import PullRequest
from dgl_bot.links import Links
from dgl_bot.reports import benchmarks, bisection, profiles
from dgl_bot.reports import markdown as md
from dgl_bot.store.models import BenchmarkRecord, Bisection, Build, Cause, Point, Series
from dgl_bot.text import units
from dgl_runner.text import clip

_SYSTEM, _MEMORY, _DRIVER = OF_HARDWARE = ("the operating system", "the memory", "the GPU's driver")
_MOST_ROWS = 50


def hardware_by_name(found: Mapping[str, Any]) -> dict[str, str]:
    """Of a `protocol.Hardware`, what may change within a series."""
    memory = f"{found['memory_bytes'] / 2**30:.0f} GiB"
    return {_SYSTEM: found["os"], _MEMORY: memory, _DRIVER: found.get("gpu_driver") or ""}


def _title(names: Sequence[str], worst: units.Compared, since: str) -> str:
    size = f" ({change})" if (change := clip(units.change(worst), 30)) else ""
    others = f" and {len(names) - 1:,} more" if names[1:] else ""
    return f"Slowdown of {clip(names[0], 100)}{size}{others} since {clip(since, 80)}"


def _link(build: Build, links: Links) -> str:
    return f"[build {build.number}]({links.report(build.id)})"


def of_commits(
    search: Bisection,
    cause: Cause,
    rows: Sequence[BenchmarkRecord],
    pull: PullRequest | None,
    run: Build,
    build: Build,
    links: Links,
    tree: bisection.Tree,
) -> tuple[str, str]:
    """A title and a text. `run` saw the slowdown, and `build` searched for its cause."""
    commits = cause["commits"]
    subject = f"One of {len(commits):,} commits" if commits[1:] else f"Commit {commits[0]}"
    origin = f", from pull request #{pull.number}," if pull else ""
    against = (
        "The commit against its parent"
        if cause["confirmed"]
        else f"`{run.sha[:10]}` against `{(run.base_sha or '')[:10]}`"
    )
    others = [each for each in search.causes if each is not cause]
    parts = [
        f"{subject}{origin} made {units.count(len(rows), 'benchmark')} slower on {md.code(run.base_ref)}.",
        bisection.suspects(search, cause),
        f"{against}, on {md.code(run.instance or '')}:",
        benchmarks.table(rows),
        *profiles.in_comment(rows, tree(commits[0] if cause["confirmed"] else run.sha)),
        f"It has {cause['share']:.0%} of that slowdown. The rest: {bisection.with_shares(others)}."
        if others
        else "",
        "" if build.status == "succeeded" else f"The search did not finish. {md.explanation(build.message)}",
        f"The slowdown showed in {_link(run, links)}, and {_link(build, links)} searched for its cause.",
    ]
    since = "..".join(dict.fromkeys((commits[0][:10], commits[-1][:10])))
    return _title([row.name for row in rows], rows[0], since), md.paragraphs(parts)


def of_machine(
    changes: Sequence[tuple[str, str, str]],
    slower: Sequence[tuple[Series, ChangePoint]],
    run: Build,
    links: Links,
) -> tuple[str, str]:
    def figures(series: Series, step: ChangePoint) -> list[str]:
        levels = (
            md.text(units.quantity(level, series.unit)) for level in (step.level_before, step.level_after)
        )
        change = md.figure(units.change(step.figures(series.unit)))
        return [change, md.code(series.name), *levels, f"`{step.after.commit[:10]}`"]

    changed = [
        [
            name if name in OF_HARDWARE else md.code(name),
            *(md.code(each) if each else "none" for each in both),
        ]
        for name, *both in changes
    ]
    more = f"{len(changed) - _MOST_ROWS:,} more have changed." if changed[_MOST_ROWS:] else ""
    parts = [
        f"{units.count(len(slower), 'benchmark')} got slower on {md.code(run.base_ref)}, and no commit is at "
        "fault: measured in pairs, the commits before and after the step do not differ.",
        md.table(
            ("Change", "Benchmark", "Before", "After", "First at"),
            (figures(*each) for each in slower[:_MOST_ROWS]),
        ),
        f"This changed on {md.code(run.instance or '')} at the same time:",
        md.table(("What", "Before", "After"), changed[:_MOST_ROWS]),
        more,
        f"The last run is {_link(run, links)}. "
        "`dgl-bot compare --python NEW --base-python OLD` compares two environments.",
    ]
    since = f"a change of {units.listed((name for name, _, _ in changes), 3)}"
    return _title(
        [series.name for series, _ in slower], slower[0][1].figures(slower[0][0].unit), since
    ), md.paragraphs(parts)


def undone(gone: Sequence[Point], left: Sequence[Point], run: Build, links: Links) -> str:
    def names(points: Sequence[Point]) -> str:
        return md.codes(dict.fromkeys(point.series.name for point in points), 20)

    where = f"As of commit {run.sha}, in {_link(run, links)}"
    rest = f"Still slower: {names(left)}." if left else "Nothing is left of this slowdown."
    return f"{where}, the slowdown of {names(gone)} on {md.code(run.instance or '')} is undone. {rest}"
