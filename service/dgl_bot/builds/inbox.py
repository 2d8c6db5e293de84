"""The way in for every event, whether a webhook, a poll or the local forge brought it."""

import uuid
from dataclasses import asdict

from sqlalchemy import select

from dgl_bot.bot import Change
from dgl_bot.forges.protocol import Commented, Event, PullChanged, Pushed
from dgl_bot.store.models import Delivery

TOPIC = "inbox"
_KINDS: dict[str, type[Event]] = {"pull": PullChanged, "comment": Commented, "push": Pushed}


def pull_lane(repo: str, number: int) -> str:
    return f"{repo}#{number}"


def put(change: Change, repo: str, event: Event, delivery_id: str | None = None) -> bool:
    """False if it is here already. A comment or a push is the same one by whichever way it came."""
    match event:
        case Commented():
            kind, lane, key = "comment", pull_lane(repo, event.number), f"{event.number}:{event.comment_id}"
        case Pushed():
            kind, lane, key = "push", repo, event.sha
        case PullChanged():
            kind, lane, key = "pull", pull_lane(repo, event.number), delivery_id or uuid.uuid4().hex
    key = f"{kind}:{key}"
    if change.session.scalar(select(Delivery.id).filter_by(repo=repo, key=key)):
        return False
    change.session.add(
        Delivery(repo=repo, lane=lane, kind=kind, key=key, payload=asdict(event), created_at=change.now)
    )
    change.wake.add(TOPIC)
    return True


def event_of(delivery: Delivery) -> Event:
    return _KINDS[delivery.kind](**delivery.payload)
