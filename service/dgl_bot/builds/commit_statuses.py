"""Which build a commit's statuses speak for. Pull requests and branches can share a commit."""

from dataclasses import replace

from sqlalchemy import Select, or_, select

from dgl_bot.bot import Change
from dgl_bot.builds import acceptances
from dgl_bot.forges.protocol import CommitStatus
from dgl_bot.messages import outbox
from dgl_bot.reports import statuses
from dgl_bot.store import locks
from dgl_bot.store.kinds import KINDS
from dgl_bot.store.models import UNFINISHED, Build, Job, Pull

_OF_CI = [kind for kind, traits in KINDS.items() if traits.context == "ci"]
_UNMERGEABLE = ("merge_conflict", "no_base")


def of_build(change: Change, build: Build, with_stages: bool) -> None:
    if build.traits.context:
        change.lock(locks.commit(build.repo, build.sha))
    if not build.traits.compares and not statuses.is_gating(build):
        _send(change, build)
    elif not build.traits.compares:
        speaker, *rivals = _ranked(change, build)
        _send(change, speaker, with_stages or bool(rivals))
        if with_stages and speaker is not build:
            _send_stages(change, build.jobs, speaker)
    elif build.traits.context:
        _send(change, _of_runs(change, build))


def of_job(change: Change, job: Job) -> None:
    if not job.build.traits.compares and statuses.is_gating(job.build):
        change.lock(locks.commit(job.build.repo, job.build.sha))
        _send_stages(change, [job], _ranked(change, job.build)[0])


def hand_over(change: Change, pull: Pull, sha: str) -> None:
    """The pull request was closed, or has moved on from this commit."""
    change.lock(locks.commit(pull.repo, sha))
    others = _ci_of_others(pull.repo, sha, pull.id).order_by(Build.id.desc())
    if other := change.session.scalar(others.limit(1)):
        _send(change, _ranked(change, other)[0], with_stages=True)


def carry_over(change: Change, pull: Pull, sha: str) -> None:
    """A merge queue waits for each required status. Benchmarks are not run again, so what passed stands."""
    runs = select(Build).filter_by(pull_id=pull.id, sha=pull.head_sha, kind="regression").order_by(Build.id)
    for last in {run.instance: run for run in change.session.scalars(runs)}.values():
        status = _status(change, _of_runs(change, last))
        status = replace(status, sha=sha, description=f"On the pull request. {status.description}")
        if status.state == "success" and not outbox.has_status(change.session, pull.repo, status):
            outbox.status(change, pull.repo, status)


def _status(change: Change, build: Build) -> CommitStatus:
    session = change.session
    passes = build.reason == "slower" and (
        build.status == "succeeded" or acceptances.is_let_through(session, build)
    )
    authors = (
        [given.author for _, given, holds in acceptances.judged(session, build) if holds] if passes else []
    )
    return statuses.of_build(build, change.bot.links, accepted_by=list(dict.fromkeys(authors)))


def _send(change: Change, build: Build, with_stages: bool = False) -> None:
    outbox.status(change, build.repo, _status(change, build))
    _send_stages(change, build.jobs if with_stages else [], build)


def _send_stages(change: Change, jobs: list[Job], speaker: Build) -> None:
    for job in jobs:
        its_own = (other.name for other in speaker.jobs if other.reason != "when")
        if job.reason != "when" and (job.build is speaker or job.name not in its_own):
            outbox.status(change, speaker.repo, statuses.of_job(job, change.bot.links))


def _ci_of_others(repo: str, sha: str, pull_id: int | None) -> Select[Build]:
    alike = (
        select(Build)
        .filter_by(repo=repo, sha=sha)
        .where(Build.kind.in_(_OF_CI), Build.event.in_(statuses.GATING))
    )
    return alike.where(or_(Build.pull_id.is_(None), Build.pull_id.is_distinct_from(pull_id)))


def _ranked(change: Change, build: Build) -> list[Build]:
    """The last build of each who has this commit, the worst first: a pass must not hide a failure."""
    others = change.session.scalars(_ci_of_others(build.repo, build.sha, build.pull_id).order_by(Build.id))
    latest = {other.pull_id or other.base_ref: other for other in others}
    latest.pop(build.pull_id or build.base_ref, None)
    return sorted([build, *latest.values()], key=lambda each: (_rank(each), -each.id))


def _rank(build: Build) -> int:
    pull = build.pull
    has_moved_on = pull and build.kind == "ci" and pull.head_sha != build.sha
    if has_moved_on or build.reason == "dequeued" or (pull and not pull.is_open):
        return 4 + (build.status in ("cancelled", "overrun"))
    if build.reason in _UNMERGEABLE:  # no status could get it merged
        return 3
    return 2 if build.status == "succeeded" else 1 if build.status in UNFINISHED else 0


def _of_runs(change: Change, build: Build) -> Build:
    """Different runs on one instance share a status, and a later pass must not hide a failure."""
    alike = select(Build).filter_by(repo=build.repo, sha=build.sha, kind=build.kind, instance=build.instance)
    counts = or_(Build.pull_id.is_(None), Build.pull_id == build.pull_id, Pull.is_open)
    found = change.session.scalars(alike.outerjoin(Pull).where(counts).order_by(Build.id))
    latest: list[Build] = []
    for other in found:
        latest = [*(earlier for earlier in latest if not _repeats(other, earlier)), other]
    failed = [other for other in latest if other.status == "failed" or other.reason == "not_compared"]
    failed = [other for other in failed if not acceptances.is_let_through(change.session, other)]
    unfinished = [other for other in latest if other.status in UNFINISHED]
    whole = [other for other in latest if build.is_partial and not other.is_partial]
    return [*failed, *unfinished, *sorted(whole, key=lambda other: -other.id), build][0]


def _repeats(later: Build, earlier: Build) -> bool:
    """Labels choose the suites of an automatic run, so its command does not tell them."""
    is_alike = (later.pull_id, later.command) == (earlier.pull_id, earlier.command)
    return is_alike and (not later.is_automatic or _suites(earlier) <= _suites(later))


def _suites(build: Build) -> set[str]:
    return {suite["name"] for job in build.comparisons for suite in job.work["suites"]}
