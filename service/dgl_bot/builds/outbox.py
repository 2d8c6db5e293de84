"""The way out. Rows are added in the transaction that makes them true, and sent afterwards."""

import re
import uuid
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from sqlalchemy import select

from dgl_bot.bot import Bot, Change
from dgl_bot.forges.protocol import CommitStatus, NotFoundError
from dgl_bot.store.models import Announcement

TOPIC = "outbox"
# On the last line and unquoted, so that quoting the bot does not make a comment the bot's.
_MARKER = re.compile(r"\n<!-- dgl-bot:[0-9a-f]{32} -->\s*\Z")


def is_own(body: str) -> bool:
    return _MARKER.search(body) is not None


def without_marker(body: str) -> str:
    return _MARKER.sub("", body).rstrip()


def comment(change: Change, repo: str, number: int, body: str, marker: str | None = None) -> None:
    """A comment with the `marker` of an earlier one replaces it."""
    payload = {"number": number, "body": body}
    _add(change, repo, "comment", str(number), payload, marker or uuid.uuid4().hex)


def status(change: Change, repo: str, commit_status: CommitStatus) -> None:
    _add(change, repo, "status", f"{commit_status.sha} {commit_status.context}", asdict(commit_status))


def reaction(change: Change, repo: str, comment_id: int) -> None:
    _add(change, repo, "reaction", str(comment_id), {"comment_id": comment_id})


def _add(
    change: Change, repo: str, kind: str, subject: str, payload: dict[str, Any], marker: str | None = None
) -> None:
    lane = f"{repo} {kind} {subject}"
    row = Announcement(repo=repo, lane=lane, kind=kind, payload=payload, marker=marker, created_at=change.now)
    change.session.add(row)
    change.wake.add(TOPIC)


def send(bot: Bot, row: Announcement) -> None:
    forge = bot.forges[row.repo]
    if row.kind == "comment":
        row.comment_id = _send_comment(bot, row)
    elif row.kind == "reaction":
        forge.acknowledge(row.payload["comment_id"])
    elif not _is_outdated(bot, row):
        forge.set_status(CommitStatus(**row.payload))


def _is_outdated(bot: Bot, row: Announcement) -> bool:
    newer = select(Announcement.id).filter_by(lane=row.lane, state="pending").where(Announcement.id > row.id)
    with bot.db.read() as session:
        return session.scalar(newer.limit(1)) is not None


def _send_comment(bot: Bot, row: Announcement) -> int:
    forge, number = bot.forges[row.repo], row.payload["number"]
    ending = f"<!-- dgl-bot:{row.marker} -->"
    body = f"{row.payload['body']}\n\n{ending}"
    sent = select(Announcement.comment_id).filter_by(marker=row.marker, state="done")
    with bot.db.read() as session:
        known = session.scalar(sent.order_by(Announcement.id.desc()).limit(1))
    if known:
        with suppress(NotFoundError):  # someone deleted it
            forge.edit_comment(known, body)
            return known
    # An earlier try may have posted it without our hearing so.
    posted = forge.find_comment(number, ending) if row.tries > 1 else None
    return posted or forge.post_comment(number, body)
