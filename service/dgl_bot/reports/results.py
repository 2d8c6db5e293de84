"""The comment that ends a build."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Protocol

from dgl_bot.analysis.failures import Failures
from dgl_bot.reports import benchmarks as benchmark_report
from dgl_bot.reports import markdown as md
from dgl_bot.reports.stage_groups import Group, grouped
from dgl_bot.reports.statuses import ICONS, status_line
from dgl_bot.store.models import Attempt, BenchmarkRecord, Build, CaseRecord, Job, Mark
from dgl_bot.text import units
from dgl_runner.text import clip

MARKS: dict[Mark | None, str] = {"new": "new", "fails_on_base": "also fails on the base", "flaky": "flaky"}
NO_BASE = "There are no test results of the base to hold them against."
_CAUSES_WITH_MESSAGE = 10
_CAUSES_NAMED = 40
_MAX_STAGE_ROWS = 60


class Places(Protocol):
    """The addresses of a build's pages and files. Without a service, some have none."""

    def report(self, build_id: int) -> str | None: ...
    def log(self, build_id: int, stage: str | None = None) -> str | None: ...
    def api(self, build_id: int, part: str) -> str | None: ...


def result(
    build: Build,
    failures: Mapping[int, Failures],
    benchmarks: Sequence[BenchmarkRecord],
    notes: Sequence[str],
    history: Sequence[Build],
    links: Places,
    name: str,
    tree: str | None,
) -> str:
    """`notes` are what a bisection found, or what was accepted. `tree` shows the head's files."""
    opening = [
        f"Commit ID: {build.sha}",
        f"Build ID: {build.number}",
        f"Status: {status_line(build, md.text)}",
        *(f"Report path: [link]({report})" for report in [links.report(build.id)] if report),
        *(f"Full logs path: [link]({log})" for log in [links.log(build.id)] if log),
    ]
    counted = [f"**{benchmark_report.summary(benchmarks)}.**"] if benchmarks else []
    explained = [md.explanation(build.message), _outdated(build), *notes]
    is_explained = (
        any(job.is_confirmation and job.status == "succeeded" for job in build.jobs)
        and build.reason == "slower"
    )
    # A bisection's steps may fail, and it tells of them itself.
    troubled = [job for job in build.stages if job.status in ("failed", "error") and job.side == "head"]
    explained_by_rows = {row.job_id for row in benchmarks if row.verdict == "failed"}
    troubled = [job for job in troubled if job.id not in explained_by_rows]
    parts = chain(
        opening,
        explained + counted if build.traits.has_steps else counted + explained,
        benchmark_report.in_comment(benchmarks, tree, not is_explained) if benchmarks else (),
        _comparison(build, links if benchmarks else None) if build.traits.compares and build.jobs else (),
        *(_trouble(job, failures.get(job.id), links) for job in troubled),
        [_stages(build), _merge_note(build), _retry_advice(build, failures, name), _history(history, links)],
    )
    return md.paragraphs(parts, f"The rest is in the {md.link('report', links.report(build.id))}.")


def regression_started(build: Build, links: Places) -> str:
    opening = f"Started [build {build.number}]({links.report(build.id)}) on {md.code(build.instance or '')}."
    return md.paragraphs([opening, *_comparison(build)])


def log_heading(job: Job, attempt: Attempt | None) -> str:
    if attempt is None:
        return f"===== {job.name}: {job.status} =====\n"
    state = job.status if attempt is job.last_attempt else "given up"
    return f"===== {job.name}: {state}, on {attempt.runner.name} =====\n"


def case_name(case: CaseRecord) -> str:
    return f"{case.classname}.{case.name}" if case.classname not in ("", case.name) else case.name


def seconds_taken(job: Job) -> float | None:
    ran = job.executed
    return ran.finished_at - ran.started_at if ran.started_at and ran.finished_at else None


def tally(job: Job) -> str:
    counts = ((job.test_counts.get(outcome), outcome) for outcome in ("failed", "error", "passed", "skipped"))
    return ", ".join(f"{count:,} {outcome}" for count, outcome in counts if count)


def _outdated(build: Build) -> str:
    if not build.traits.compares or not build.pull or build.pull.head_sha == build.sha:
        return ""
    return f"**This result is outdated:** the pull request has since moved to `{build.pull.head_sha[:10]}`."


def _comparison(build: Build, downloads: Places | None = None) -> Iterator[str]:
    merged = (
        f" merged into the base as `{(build.tested_sha or '')[:10]}`" if build.tested_sha != build.sha else ""
    )
    base = build.traits.base_wording.format(md.code(build.base_ref))
    lines = [f"- Head: `{build.sha}`{merged}", f"- Base: `{build.base_sha}` ({base})"]
    attempts = filter(None, (job.last_attempt for job in build.jobs))
    machines = {attempt.runner.name: units.hardware(attempt.hardware) for attempt in attempts}
    for runner, hardware in list(machines.items())[:5]:
        lines.append(f"- Hardware: {md.text(clip(hardware, 500))} (runner {md.code(runner)})")
    if build.suites_left_out:
        lines.append(f"- Left out, because they need another instance: {md.codes(build.suites_left_out)}")
    if downloads and downloads.api(build.id, "benchmarks.csv"):
        files = (
            f"[{kind.upper()}]({downloads.api(build.id, f'benchmarks.{kind}')})" for kind in ("csv", "json")
        )
        lines.append(f"- Downloads: {', '.join(files)}")
    yield "\n".join(lines)


def _trouble(job: Job, failures: Failures | None, links: Places) -> Iterator[str]:
    log = md.link("log", links.log(job.build_id, job.name))
    title = f"**{md.text(job.name)}** ({log}{', allowed to fail' * bool(job.allow_failure)})"
    if failures is None:
        if job.message != job.build.message:
            yield f"{title}: {md.explanation(job.message)}"
        if job.excerpt and job.status == "failed":
            yield md.block(job.excerpt)
        return
    failed = sum(failures.counts.values())
    marks = ", ".join(f"{failures.counts[m]:,} {words}" for m, words in MARKS.items() if m in failures.counts)
    tests = units.count(sum(job.test_counts.values()), "test")
    summary = f"{title}: {failed:,} of {tests} failed{f' ({marks})' if marks else ''}."
    yield " ".join(
        filter(None, (summary, md.message(job.message) if job.reason else "", _base_note(job, failures)))
    )
    told, rest = failures.by_cause[:_CAUSES_WITH_MESSAGE], failures.by_cause[_CAUSES_WITH_MESSAGE:]
    for alike in told:
        yield _cause_line(alike) + (f"\n\n{md.block(alike[0].message, 800)}" if alike[0].message else "")
    if untold := failed - sum(map(len, told)):
        lines = [f"- {_cause_line(alike)}" for alike in rest[:_CAUSES_NAMED]]
        if unlisted := untold - sum(map(len, rest[:_CAUSES_NAMED])):
            lines.append(f"- and {unlisted:,} more in the report")
        yield md.folded(f"{untold:,} more", "\n".join(lines))


def _cause_line(alike: Sequence[CaseRecord]) -> str:
    first, others = alike[0], [case_name(case) for case in alike[1:]]
    line = md.code(case_name(first)) + (f": *{MARKS[first.mark]}*" if first.mark in MARKS else "")
    if first.touched:
        line += " (in a changed file)"
    return line + (f". The same error in {len(others):,} more: {md.codes(others, 3)}" if others else "")


def _base_note(job: Job, failures: Failures) -> str:
    if failures.base is None:
        return NO_BASE if None in failures.counts else ""
    if failures.base.commit != job.build.base_sha:
        return f"The latest test results of the base are from `{failures.base.commit[:10]}`."
    return ""


def _stages(build: Build) -> str:
    is_just_benchmarks = build.traits.compares and len(build.stages) == 1
    if not build.jobs or is_just_benchmarks:
        return ""
    rows = [row for group in grouped(build.jobs) for row in _rows_of(group)]
    more = "\n\nThe report has the other stages." if rows[_MAX_STAGE_ROWS:] else ""
    return md.table(("Stage", "Result", "Time", "Details"), rows[:_MAX_STAGE_ROWS]) + more


def _rows_of(group: Group) -> Iterator[tuple[str, ...]]:
    """A matrix has one, and one more for each cell that went wrong."""
    first = group.jobs[0]
    if group.is_matrix:
        note = (
            md.message(first.message, 100) if all(job.message == first.message for job in group.jobs) else ""
        )
        longest = max(filter(None, map(seconds_taken, group.jobs)), default=None)
        yield md.text(group.name), f"{ICONS[group.status]} {group.tally}", _time(longest), note
    for job in (each for each in group.jobs if not group.is_matrix or each.status in ("failed", "error")):
        has_note = job.status in ("skipped", "error") or job.reason == "reused"
        yield (
            "↳ " * group.is_matrix + md.text(job.name),
            f"{ICONS[job.status]} {job.status}{_allowed(job)}",
            _time(seconds_taken(job)),
            (md.message(job.message, 100) if has_note else "") or tally(job),
        )


def _time(seconds: float | None) -> str:
    return "" if seconds is None else md.text(units.duration(seconds))


def _allowed(job: Job) -> str:
    return ", which is allowed" if job.allow_failure and job.status in ("failed", "error") else ""


def _merge_note(build: Build) -> str:
    if build.traits.compares or not build.jobs or build.tested_sha == build.sha:
        return ""
    return f"Tested as merged into {md.code(build.base_ref)} at `{(build.base_sha or '')[:10]}`."


def _retry_advice(build: Build, failures: Mapping[int, Failures], name: str) -> str:
    flaky = any("flaky" in found.counts for found in failures.values())
    if build.kind == "ci" and build.jobs and (flaky or build.status == "error"):
        return f"A developer can comment `@{name} retry` to run only the stages that did not pass."
    return ""


def _history(builds: Sequence[Build], links: Places) -> str:
    rows = [
        (f"[{b.number}]({links.report(b.id)})", f"`{b.sha[:10]}`", status_line(b, md.text)) for b in builds
    ]
    return md.folded("Earlier builds", md.table(("Build", "Commit", "Status"), rows)) if rows else ""
