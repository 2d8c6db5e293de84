"""The way in for every event, whether a webhook, a poll or the local forge brought it."""

import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from importlib import import_module
from typing import Any

from sqlalchemy import Executable, bindparam, select
from sqlalchemy.orm import Session

from dgl_bot.bot import Change
from dgl_bot.forges import protocol
from dgl_bot.forges.protocol import Commented, PullChanged, Pushed, QueueChanged
from dgl_bot.messages.worker import at_once
from dgl_bot.store import locks
from dgl_bot.store.models import Delivery

TOPIC = "inbox"


@dataclass(frozen=True)
class BranchBuildEnded:
    """The one event that the bot brings itself: what follows from such a build needs git and the forge."""

    build_id: int


Event = protocol.Event | BranchBuildEnded
_KINDS: dict[str, type[Event]] = {
    "build": BranchBuildEnded,
    "pull": PullChanged,
    "comment": Commented,
    "push": Pushed,
    "queue": QueueChanged,
}
_KIND_OF = {kind: name for name, kind in _KINDS.items()}
_KNOWN = select(Delivery.id).filter_by(repo=bindparam("repo"), key=bindparam("key"))


@dataclass(frozen=True)
class Arrival:
    repo: str
    event: Event
    delivery_id: str | None = None


@cache
def _adding(dialect: str) -> Executable:
    adding = import_module(f"sqlalchemy.dialects.{dialect}").insert(Delivery)
    unique = (Delivery.repo, Delivery.key)
    statement: Executable = adding.on_conflict_do_nothing(index_elements=unique).returning(*unique)
    return statement


def _comment_key(number: int, comment_id: int) -> str:
    return f"comment:{number}:{comment_id}"


def _key(event: Event, delivery_id: str | None) -> str:
    """A comment is the same one by whichever way it came. Any other event may be handled twice."""
    if isinstance(event, Commented):
        return _comment_key(event.number, event.comment_id)
    return f"{_KIND_OF[type(event)]}:{delivery_id or uuid.uuid4().hex}"


def has(session: Session, repo: str, event: Event) -> bool:
    return session.scalar(_KNOWN, {"repo": repo, "key": _key(event, None)}) is not None


def put(change: Change, repo: str, event: Event, delivery_id: str | None = None) -> bool:
    """False if it is here already."""
    return put_all(change, [Arrival(repo, event, delivery_id)])[0]


def put_all(change: Change, arrivals: Sequence[Arrival]) -> list[bool]:
    """For each, whether it is new."""
    rows = [_row(arrival, change.now) for arrival in arrivals]
    for row in rows:
        change.lock(row["lane"])
    connection = change.session.connection()
    added = set(map(tuple, connection.execute(_adding(connection.dialect.name), rows)))
    outcomes = []
    for row in rows:
        outcomes.append((row["repo"], row["key"]) in added)
        added.discard((row["repo"], row["key"]))
    if any(outcomes):
        change.wake.add(TOPIC)
    return outcomes


def _row(arrival: Arrival, now: float) -> dict[str, Any]:
    repo, event = arrival.repo, arrival.event
    key = _key(event, arrival.delivery_id)
    return {
        "repo": repo,
        "lane": locks.pull(repo, None if isinstance(event, Pushed | BranchBuildEnded) else event.number),
        "kind": key.partition(":")[0],
        "key": key,
        "payload": asdict(event),
        "created_at": now,
        "not_before": at_once(now),
    }


def event_of(delivery: Delivery) -> Event:
    return _KINDS[delivery.kind](**delivery.payload)


def is_behind(session: Session, delivery: Delivery) -> bool:
    earlier = (
        select(Delivery.id).filter_by(lane=delivery.lane, state="pending").where(Delivery.id < delivery.id)
    )
    return session.scalar(earlier.limit(1)) is not None


def later_of_its_kind(session: Session, delivery: Delivery) -> list[Event]:
    alike = select(Delivery).filter_by(lane=delivery.lane, state="pending", kind=delivery.kind)
    return list(map(event_of, session.scalars(alike.where(Delivery.id > delivery.id))))


def comments_passed(change: Change, repo: str, number: int, comment_id: int) -> Sequence[Delivery]:
    """Those that came before a comment, and still wait."""
    own = select(Delivery.id).filter_by(repo=repo, key=_comment_key(number, comment_id)).scalar_subquery()
    waiting = select(Delivery).filter_by(lane=locks.pull(repo, number), state="pending", kind="comment")
    return change.session.scalars(
        waiting.where(Delivery.id < own.correlate(None)).order_by(Delivery.id)
    ).all()
