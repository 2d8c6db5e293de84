"""Removes what is old. Rows go before their blobs, so a crash leaves only orphans, which go too."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import structlog
from sqlalchemy import ColumnElement, Select, delete, func, or_, select, update
from sqlalchemy.orm import Session, aliased

from dgl_bot.analysis.failures import FLAKY_MEMORY
from dgl_bot.bot import EVERYTHING, Bot, Change
from dgl_bot.config.fields import MAX_DURATION
from dgl_bot.git import GitError
from dgl_bot.mirrors.mirror import FetchError
from dgl_bot.store import locks
from dgl_bot.store.blobs.base import PROOFS
from dgl_bot.store.database import UnusableDatabaseError
from dgl_bot.store.logs.chunks import PRUNED, PRUNED_TEXT
from dgl_bot.store.models import (
    UNFINISHED,
    Announcement,
    Attempt,
    Build,
    CaseRecord,
    Delivery,
    Flake,
    Job,
    LogChunk,
    Pin,
    Replica,
    SignIn,
    Table,
)

INTERVAL = 3600
_DAY = 86400
_KEEP_MESSAGES = _KEEP_COMMITS = 30 * _DAY
_BATCH = 200
_TESTS_IN_A_BATCH = 20_000
_OURS = re.compile(rf"(?:(?:logs|artifacts)/[0-9]+|sources)/[0-9a-f]{{32}}\.[a-z.]+|{PROOFS}/[0-9a-f]{{16}}")
"""The store may be a bucket or a folder that holds other things too."""

log = structlog.get_logger()


class Retention:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._collected_at = 0.0

    def run(self) -> None:
        bot, now = self._bot, self._bot.clock()
        if bot.leads(EVERYTHING):
            for step in _STEPS:
                _in_batches(bot, step)
            if now - self._collected_at >= _DAY:
                _look_for_damage(bot)
                _collect_orphans(bot)
                self._collected_at = now
        for repo, mirror in bot.mirrors.items():
            with bot.db.read() as session:
                wanted = _wanted_commits(session, repo, now)
            try:
                mirror.tidy(wanted)
            except (GitError, FetchError) as error:
                log.warning("a mirror was not tidied", repo=repo, error=str(error))


def _look_for_damage(bot: Bot) -> None:
    """PostgreSQL's own disk is its operator's to watch."""
    if not bot.db.is_shared and (damage := bot.db.look_for_damage()):
        raise UnusableDatabaseError(f"{damage}; restore a backup")  # and take no blob for an orphan


def _in_batches(bot: Bot, step: Callable[[Change, list[str]], int]) -> None:
    """A step returns how many rows it has dealt with, and adds their blobs to the list."""
    total = 0
    while not bot.wakeups.closing:
        blobs: list[str] = []
        with bot.change("retention") as change:
            count = step(change, blobs)
        bot.blobs.delete(blobs)
        if not count:
            break
        total += count
    if total:
        log.info("pruned", what=step.__name__.removeprefix("_prune_"), count=total)


def _in_use() -> Select[Any]:
    """An unfinished build keeps all of its own jobs, and of those that it reuses."""
    live = select(Job).join(Build).where(Build.status.in_(UNFINISHED))
    return live.with_only_columns(func.coalesce(Job.reused_id, Job.id)).correlate(None)


def _expired(change: Change, keep: float, *conditions: ColumnElement[bool]) -> list[Attempt]:
    old = select(Attempt).where(Attempt.finished_at < change.now - keep, Attempt.job_id.not_in(_in_use()))
    return list(change.session.scalars(old.where(*conditions).limit(_BATCH)))


def _prune_logs(change: Change, blobs: list[str]) -> int:
    keep = change.bot.settings.keep_logs
    attempts = _expired(change, keep, Attempt.log_pruned_at.is_(None))
    chunks = delete(LogChunk).where(LogChunk.attempt_id.in_([attempt.id for attempt in attempts]))
    blobs += change.session.scalars(chunks.returning(LogChunk.blob))
    for attempt in attempts:
        attempt.log_pruned_at = change.now
        if attempt.log_size:
            attempt.log_size, attempt.log_lines = len(PRUNED_TEXT), 1
            change.session.add(LogChunk(attempt_id=attempt.id, start=0, size=attempt.log_size, blob=PRUNED))
    return len(attempts)


def _prune_artifacts(change: Change, blobs: list[str]) -> int:
    attempts = _expired(change, change.bot.settings.keep_artifacts, Attempt.artifacts_blob.is_not(None))
    for attempt in attempts:
        blobs += filter(None, [attempt.artifacts_blob])
        attempt.artifacts_blob, attempt.artifacts_pruned_at = None, change.now
    return len(attempts)


def _prune_tests(change: Change, _: list[str]) -> int:
    """Keeps what a pull request's failures are held against, and what the list of flaky tests shows."""
    unpruned = select(Job.id).where(Job.finished_at.is_not(None), Job.tests_pruned_at.is_(None))
    # A build that somebody asked for is a retry, which may be of an old commit.
    of_branch = unpruned.join(Build).filter_by(pull_id=None, kind="ci", event="push", requested_by=None)
    with_tests = of_branch.where(select(CaseRecord.id).where(CaseRecord.job_id == Job.id).exists())
    bases = (
        with_tests.with_only_columns(func.max(Job.id))
        .group_by(Build.repo, Build.base_ref, Job.name)
        .correlate(None)
    )
    flaky = select(CaseRecord.job_id).join(Flake, Flake.case_id == CaseRecord.id)
    flaky = flaky.where(Flake.seen_at > change.now - FLAKY_MEMORY)
    old = unpruned.where(Job.finished_at < change.now - change.bot.settings.keep_tests)
    old = old.where(Job.id.not_in(_in_use()), Job.id.not_in(bases), Job.id.not_in(flaky))
    ids, tests = [], 0
    for job_id, counts in change.session.execute(old.add_columns(Job.test_counts).limit(_BATCH)).all():
        ids.append(job_id)
        if (tests := tests + sum(counts.values())) >= _TESTS_IN_A_BATCH:
            break
    change.session.execute(delete(CaseRecord).where(CaseRecord.job_id.in_(ids)))
    change.session.execute(update(Job).where(Job.id.in_(ids)).values(tests_pruned_at=change.now))
    return len(ids)


def _delete(change: Change, table: type[Table], *conditions: ColumnElement[bool]) -> int:
    ids = change.session.scalars(select(table.id).where(*conditions).limit(_BATCH * 5)).all()
    change.session.execute(delete(table).where(table.id.in_(ids)))
    return len(ids)


def _prune_flakes(change: Change, _: list[str]) -> int:
    """A build looks back from its own start, and may have run for long."""
    return _delete(change, Flake, Flake.seen_at < change.now - FLAKY_MEMORY - MAX_DURATION)


def _prune_sign_ins(change: Change, _: list[str]) -> int:
    return _delete(change, SignIn, SignIn.until < change.now)


def _prune_messages(
    change: Change, table: type[Delivery | Announcement], *conditions: ColumnElement[bool]
) -> int:
    """A row's `not_before` was last set when it was handled."""
    is_old = table.state.in_(("done", "failed")) & (table.not_before < change.now - _KEEP_MESSAGES)
    return _delete(change, table, is_old, *conditions)


def _prune_inbox(change: Change, _: list[str]) -> int:
    return _prune_messages(change, Delivery)


def _prune_outbox(change: Change, _: list[str]) -> int:
    later = aliased(Announcement)
    is_replaced = (
        select(later.id).filter_by(marker=Announcement.marker, state="done").where(later.id > Announcement.id)
    )
    return _prune_messages(change, Announcement, or_(~Announcement.is_sticky, is_replaced.exists()))


def _prune_pins(change: Change, blobs: list[str]) -> int:
    """Leaves first: a pack is of no use without its parent's."""
    change.lock(locks.PINS)
    oldest = change.session.scalar(select(func.min(Build.created_at)).where(Build.status.in_(UNFINISHED)))
    limit = min(change.now - _KEEP_COMMITS, (oldest or change.now) - _DAY)
    child = aliased(Pin)
    leaves = select(Pin).where(Pin.pinned_at < limit, ~select(child.id).filter_by(parent_id=Pin.id).exists())
    pins = change.session.scalars(leaves.limit(_BATCH)).all()
    for pin in pins:
        blobs.append(pin.blob)
        change.session.delete(pin)
    return len(pins)


_STEPS = (
    _prune_logs,
    _prune_artifacts,
    _prune_tests,
    _prune_flakes,
    _prune_sign_ins,
    _prune_inbox,
    _prune_outbox,
    _prune_pins,
)


def _wanted_commits(session: Session, repo: str, now: float) -> set[str]:
    is_wanted = or_(Build.status.in_(UNFINISHED), Build.created_at > now - _KEEP_COMMITS)
    rows = session.execute(
        select(Build.sha, Build.tested_sha, Build.base_sha).filter_by(repo=repo).where(is_wanted)
    )
    return {sha for row in rows for sha in row if sha}


def _collect_orphans(bot: Bot) -> None:
    """A blob is written before its row, so a young one is left alone."""
    limit, count = bot.clock() - _DAY, 0
    for prefix in ("logs", "artifacts", "sources", PROOFS):
        old: Iterator[str] = (
            blob.key
            for blob in bot.blobs.list(prefix)
            if blob.written_at < limit and _OURS.fullmatch(blob.key)
        )
        while (keys := list(islice(old, _BATCH * 5))) and not bot.wakeups.closing:
            with bot.db.read() as session:
                orphans = sorted(set(keys).difference(session.scalars(_naming(prefix, keys))))
            bot.blobs.delete(orphans)
            count += len(orphans)
    if count:
        log.info("pruned", what="orphans", count=count)


def _naming(prefix: str, keys: list[str]) -> Select[Any]:
    """At least those of the keys that a row names."""
    attempt_ids = {int(part) for key in keys if (part := key.split("/")[1][:18]).isdecimal()}
    queries: dict[str, Select[Any]] = {
        "logs": select(LogChunk.blob).where(LogChunk.attempt_id.in_(attempt_ids)),
        "artifacts": select(Attempt.artifacts_blob).where(Attempt.id.in_(attempt_ids)),
        "sources": select(Pin.blob).where(Pin.blob.in_(keys)),
        PROOFS: select(f"{PROOFS}/" + Replica.name),
    }
    return queries[prefix]
