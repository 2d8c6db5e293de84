"""What the bot says about a bisection."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from dgl_bot.reports import markdown as md
from dgl_bot.reports import profiles
from dgl_bot.store.models import BenchmarkRecord, Bisection, Build, Cause
from dgl_bot.text import units
from dgl_runner.text import clip

Tree = Callable[[str], str | None]
"""Gives the address below which the forge shows a commit's files."""

UNTRUSTED = (
    "Nothing ran: `bisect` would run every commit of this pull request, and an approval covers one. "
    "Push them to a branch of this repository, once you have reviewed them."
)
NO_BENCHMARKS = "Nothing ran: `bisect` follows benchmarks, and that selects only suites of kind `tests`."
STEPS_UNCLEAR = "The head is slower than the base, but no commit between them gave a clear result."
MARKS = {
    "good": "before the slowdown",
    "bad": "has the slowdown, or a part",
    "broken": "does not run; stepped over",
    "unsure": "unclear; stepped over",
}
_MAX_SUSPECTS = 20


def unrelated(base_ref: str) -> str:
    return f"Nothing ran: this pull request shares no history with {md.code(base_ref)}."


def empty(base_ref: str) -> str:
    return f"Nothing ran: {md.code(base_ref)} already has every commit of this pull request."


def too_many(base_ref: str, limit: int) -> str:
    return f"Nothing ran: more than {limit:,} commits follow {md.code(base_ref)}. Name a later branch or tag."


def step(number: int, sha: str) -> str:
    return f"Step {number}: {sha[:10]}"


def confirmation(number: int) -> str:
    return "Confirmation" if number == 1 else f"Confirmation {number}"


def ends_unclear(counts: Mapping[str, int]) -> str:
    noisy, left_out = counts.get("inconclusive"), counts.get("not_compared")
    why = [f"{units.count(noisy, 'benchmark')} stayed inconclusive"] if noisy else []
    why += [f"{units.count(left_out, 'benchmark')} could not be compared"] if left_out else []
    if not why:
        return "No benchmark ran on both ends, so there is nothing to follow. Name a base that runs them."
    return f"No benchmark is surely slower at the head than at the base, but {' and '.join(why)}."


def where(cause: Cause, short: bool = True) -> str:
    """Plain text, with names in backticks."""
    first, last = cause["commits"][0], cause["commits"][-1]
    if first == last:
        return f"commit `{first[:10] if short else first}`"
    return f"one of {len(cause['commits']):,} commits, from `{first[:10]}` to `{last[:10]}`"


def _with_share(cause: Cause) -> str:
    return f"{where(cause)} ({cause['share']:.0%})"


def with_shares(causes: Sequence[Cause]) -> str:
    return units.listed(map(_with_share, causes), 10)


def finding(bisection: Bisection) -> str:
    first, *others = causes = bisection.main_causes
    each = " and in ".join(map(_with_share, causes))
    return f"`{bisection.benchmark}` got slower in {each if others else where(first, short=False)}."


def in_comment(
    bisection: Bisection, build: Build, results: Mapping[int, BenchmarkRecord], tree: Tree
) -> Iterator[str]:
    if build.reason != "slower":
        yield f"As far as it came: {md.message(finding(bisection))}"
    for cause in bisection.main_causes:
        yield suspects(bisection, cause)
        found = results.get(cause["job_id"] or 0)
        if build.reason == "slower" and bisection.commits[1:] and not cause["commits"][1:]:
            share = f" That is {cause['share']:.0%} of the slowdown." * bool(bisection.causes[1:])
            yield _confirmation(found) + share
            yield from profiles.in_comment([found], tree(cause["commits"][0])) if found else ()
    if smaller := bisection.causes[len(bisection.main_causes) :]:
        yield f"Smaller parts: {with_shares(smaller)}."
    for job in build.jobs:
        if job.is_confirmation and job.id in results and results[job.id].verdict in ("unchanged", "faster"):
            yield f"The steps pointed to `{job.commit[:10]}`, but it is no slower than its parent."
    steps = [
        (
            MARKS[bisection.marks[job.base_commit]],
            md.figure(units.change(results[job.id])) if job.id in results else "",
            _named(bisection, job.base_commit),
        )
        for job in build.jobs
        if job.base_commit and not job.is_confirmation and job.base_commit in bisection.marks
    ]
    if steps:
        summary = f"{units.count(len(steps), 'step')} through {units.count(len(bisection.commits), 'commit')}"
        yield md.folded(summary, md.table(("Found", "The head against it", "Commit"), steps))


def _named(bisection: Bisection, sha: str) -> str:
    return f"`{sha[:10]}` {md.text(clip(bisection.subjects[sha], 100))}"


def suspects(bisection: Bisection, cause: Cause) -> str:
    lines = [f"- {_named(bisection, sha)}" for sha in cause["commits"][:_MAX_SUSPECTS]]
    more = len(cause["commits"]) - len(lines)
    return "\n".join(lines + [f"- and {more:,} more"] * bool(more))


def _confirmation(found: BenchmarkRecord | None) -> str:
    if found and found.verdict == "slower":
        size, bounds = md.figure(units.change(found)), md.figure(units.interval(found))
        return f"A comparison with its parent confirms it{size and f': {size}'}{bounds and f' ({bounds})'}."
    verdict = "was inconclusive" if found and found.verdict == "inconclusive" else "could not be made"
    return f"This rests on the steps alone: a comparison with its parent {verdict}."
