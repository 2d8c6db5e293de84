"""GitHub's merge queue. It puts each pull request, on top of those ahead of it, on a branch of its own, and
merges once the required statuses have passed on that commit."""

from collections.abc import Mapping

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from dgl_bot.bot import Bot
from dgl_bot.builds import commit_statuses, lifecycle
from dgl_bot.forges.protocol import QUEUE_PREFIX, LaggingError, QueueChanged, queued_pull
from dgl_bot.handlers import sightings
from dgl_bot.planning.ci import plan_merge_group
from dgl_bot.planning.sources import Sources
from dgl_bot.reports import causes
from dgl_bot.store import locks
from dgl_bot.store.models import UNFINISHED, Build, Delivery, Pull


def _builds(repo: str) -> Select[int, str]:
    return select(Pull.number, Build.sha).join(Build).where(Build.repo == repo, Build.kind == "merge_queue")


def _groups(branches: Mapping[str, str]) -> set[tuple[int, str]]:
    return {(number, sha) for name, sha in branches.items() if (number := queued_pull(name)) is not None}


def _unbuilt(session: Session, repo: str, groups: set[tuple[int, str]]) -> set[tuple[int, str]]:
    built = _builds(repo).where(
        Build.sha.in_(sha for _, sha in groups), Build.reason.is_distinct_from("dequeued")
    )
    return groups.difference(map(tuple, session.execute(built))) if groups else set()


def changes(session: Session, repo: str, branches: Mapping[str, str]) -> list[QueueChanged]:
    """What a poll finds, given the queue's branches."""
    groups = _groups(branches)
    unfinished = session.execute(_builds(repo).where(Build.status.in_(UNFINISHED)))
    events = {number: QueueChanged(number) for number, sha in unfinished if (number, sha) not in groups}
    events |= {number: QueueChanged(number, sha) for number, sha in _unbuilt(session, repo, groups)}
    awaited = set(session.scalars(select(Delivery.lane).filter_by(repo=repo, state="pending", kind="queue")))
    return [event for number, event in events.items() if locks.pull(repo, number) not in awaited]


def on_change(bot: Bot, repo: str, event: QueueChanged, may_lag: bool) -> None:
    """Makes the pull request's builds match its branches, so an event may come late or twice."""
    sources = Sources(bot, repo)
    groups = {group for group in _groups(sources.mirror.branches(QUEUE_PREFIX)) if group[0] == event.number}
    with bot.change(locks.pull(repo, event.number)) as change:
        pull = sightings.find(change.session, repo, event.number)
        for old in lifecycle.unfinished_builds(change, pull) if pull else ():
            if old.kind == "merge_queue" and (event.number, old.sha) not in groups:
                lifecycle.finish(change, old, "cancelled", "dequeued", causes.DEQUEUED)
        unbuilt = _unbuilt(change.session, repo, groups)
        is_known = change.session.scalar(_builds(repo).where(Build.sha == event.sha).limit(1)) is not None
    if event.sha and not groups and not is_known and may_lag:
        raise LaggingError(f"git does not yet serve the merge queue's commit {event.sha}")
    if not unbuilt or (seen := sightings.sighting(bot, repo, event.number, may_lag)) is None:
        return
    for _, sha in sorted(unbuilt):
        build = plan_merge_group(sources, seen.now, sha)
        with bot.change(locks.pull(repo, event.number)) as change:
            pull = seen.record_in_passing(change)
            commit_statuses.carry_over(change, pull, sha)
            if build and pull.is_open:
                lifecycle.start(change, build, pull)
