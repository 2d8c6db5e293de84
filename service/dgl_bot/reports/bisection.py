"""What the bot says about a bisection."""

from collections.abc import Iterator, Mapping

from dgl_bot.reports import markdown as md
from dgl_bot.reports import profiles
from dgl_bot.store.models import BenchmarkRecord, Bisection, Build
from dgl_bot.text import units
from dgl_runner.text import clip

CONFIRMATION = "Confirmation"
UNTRUSTED = (
    "Nothing ran: `bisect` would run every commit of this pull request, and an approval covers one. "
    "Push them to a branch of this repository, once you have reviewed them."
)
NO_BENCHMARKS = "Nothing ran: `bisect` follows benchmarks, and that selects only suites of kind `tests`."
NOTHING_COMPARED = "No benchmark ran on both ends, so there is nothing to follow. Name a base that runs them."
MARKS = {
    "good": "before the slowdown",
    "bad": "has the slowdown",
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


def finding(bisection: Bisection) -> str:
    """Plain text, with names in backticks."""
    first, last = bisection.suspects[0], bisection.suspects[-1]
    if first == last:
        return f"`{bisection.benchmark}` got slower in commit `{first}`."
    commits = f"{len(bisection.suspects):,} commits, from `{first[:10]}` to `{last[:10]}`"
    return f"`{bisection.benchmark}` got slower in one of {commits}."


def in_comment(bisection: Bisection, build: Build, results: Mapping[int, BenchmarkRecord]) -> Iterator[str]:
    def named(sha: str) -> str:
        return f"`{sha[:10]}` {md.text(clip(bisection.subjects[sha], 100))}"

    if build.reason != "slower":
        yield f"As far as it came: {md.message(finding(bisection))}"
    lines = [f"- {named(sha)}" for sha in bisection.suspects[:_MAX_SUSPECTS]]
    more = len(bisection.suspects) - len(lines)
    yield "\n".join(lines + [f"- and {more:,} more"] * bool(more))
    last = results.get(build.jobs[-1].id)
    if build.jobs[-1].is_confirmation and build.reason == "slower":
        yield from _confirmation(bisection, build, last)
    steps = [
        (
            named(job.base_commit),
            units.change(results[job.id].ratio) if job.id in results else "",
            MARKS[bisection.marks[job.base_commit]],
        )
        for job in build.jobs
        if job.base_commit and not job.is_confirmation and job.base_commit in bisection.marks
    ]
    if steps:
        summary = f"{units.count(len(steps), 'step')} through {units.count(len(bisection.commits), 'commit')}"
        yield md.folded(summary, md.table(("Commit", "The head against it", "Found"), steps))


def _confirmation(bisection: Bisection, build: Build, found: BenchmarkRecord | None) -> Iterator[str]:
    if found and bisection.confirmed:
        size = f": {units.change(found.ratio)} ({units.interval(found.low, found.high)})" * bool(found.ratio)
        yield f"A comparison with its parent confirms it{size}."
        yield from profiles.in_comment([found])
    elif len(bisection.suspects) > 1:
        sha = build.jobs[-1].commit[:10]
        yield f"The steps pointed to `{sha}`, but it is no slower than its parent, so the range is wider."
    else:
        verdict = "was inconclusive" if found and found.verdict == "inconclusive" else "could not be made"
        yield f"This rests on the steps alone: a comparison with its parent {verdict}."
