"""The way out. Rows are added in the transaction that makes them true, and sent afterwards."""

import re
import uuid
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session

from dgl_bot.bot import Bot, Change
from dgl_bot.forges.protocol import CommitStatus, NotFoundError, RefusedError, UnavailableError
from dgl_bot.messages.worker import at_once, write_if_held
from dgl_bot.store import locks
from dgl_bot.store.models import Announcement, Issue

TOPIC = "outbox"
# On the last line and unquoted, so that quoting the bot does not make a comment the bot's.
_MARKER = re.compile(r"\n<!-- dgl-bot:[0-9a-f]{32} -->\s*\Z")
_NEWER = (
    select(Announcement.id)
    .filter_by(lane=bindparam("lane"), state="pending")
    .where(Announcement.id > bindparam("id"))
    .limit(1)
)
_DAY = 86400
"""The forge's clock may be behind by so much."""
_LANE_CHARS = 600
"""PostgreSQL indexes 2,700 bytes. A forge tells statuses apart by their first 255 characters alone."""


def is_own(body: str) -> bool:
    return _MARKER.search(body) is not None


def without_marker(body: str) -> str:
    return _MARKER.sub("", body).rstrip()


def comment(change: Change, repo: str, number: int, body: str, marker: str | None = None) -> None:
    """A comment with the `marker` of an earlier one replaces it."""
    change.lock(locks.pull(repo, number))
    row = _add(change, repo, "comment", str(number), {"number": number, "body": body})
    row.marker, row.is_sticky = marker or uuid.uuid4().hex, marker is not None


def issue(change: Change, stored: Issue, body: str, title: str | None = None) -> None:
    """With a title it opens the issue, and without one it comments there. Under the default branch's lock."""
    if change.bot.forges[stored.repo].has_issues:
        payload = {"issue_id": stored.id, "title": title, "body": body}
        _add(change, stored.repo, "issue", str(stored.id), payload).marker = uuid.uuid4().hex


def status(change: Change, repo: str, commit_status: CommitStatus) -> None:
    if (forge := change.bot.forges.get(repo)) and not forge.has_statuses:
        return
    change.lock(locks.commit(repo, commit_status.sha))
    _add(change, repo, "status", f"{commit_status.sha} {commit_status.context}", asdict(commit_status))


def has_status(session: Session, repo: str, commit_status: CommitStatus) -> bool:
    """Whether that commit has been given any status of that name."""
    lane = _lane(repo, "status", f"{commit_status.sha} {commit_status.context}")
    return session.scalar(select(Announcement.id).filter_by(lane=lane).limit(1)) is not None


def reaction(change: Change, repo: str, comment_id: int) -> None:
    _add(change, repo, "reaction", str(comment_id), {"comment_id": comment_id})


def _lane(repo: str, kind: str, subject: str) -> str:
    return f"{repo} {kind} {subject}"[:_LANE_CHARS]


def _add(change: Change, repo: str, kind: str, subject: str, payload: dict[str, Any]) -> Announcement:
    row = Announcement(repo=repo, lane=_lane(repo, kind, subject), kind=kind, payload=payload)
    row.created_at, row.not_before = change.now, at_once(change.now)
    change.session.add(row)
    change.wake.add(TOPIC)
    return row


def repair(change: Change, late: Announcement) -> None:
    """A replica that was frozen may have sent this after its successor: as a repeat, or over newer words."""
    repo, newest = late.repo, select(Announcement).order_by(Announcement.id.desc()).limit(1)
    if late.kind == "status":
        change.lock(locks.commit(repo, late.payload["sha"]))
        last = change.session.scalar(newest.filter_by(lane=late.lane)) or late
        status(change, repo, CommitStatus(**last.payload))
    elif late.kind == "comment":
        change.lock(locks.pull(repo, number := late.payload["number"]))
        last = change.session.scalar(newest.filter_by(marker=late.marker)) or late
        row = _add(change, repo, "comment", str(number), last.payload | {"is_repair": True})
        row.marker, row.is_sticky = late.marker, late.is_sticky


def repos_to_write(bot: Bot) -> list[str]:
    return [repo for repo, forge in bot.forges.items() if bot.leads(repo) or not forge.limits_writes]


def recall_writes(bot: Bot, repo: str) -> None:
    """Takes the count of a forge's writes over from whoever wrote before."""
    if (forge := bot.forges[repo]).limits_writes:
        recent = select(Announcement.sent_at, Announcement.kind).filter_by(repo=repo)
        recent = recent.where(Announcement.sent_at > bot.clock() - 3600).order_by(Announcement.sent_at)
        with bot.db.read() as session:
            forge.count_writes([(time, kind == "status") for time, kind in session.execute(recent) if time])


def send(bot: Bot, row: Announcement) -> None:
    forge = bot.forges[row.repo]
    if row.kind == "comment":
        row.comment_id = _send_comment(bot, row, row.payload["number"])
    elif row.kind == "issue":
        _send_to_issue(bot, row)
    elif row.kind == "reaction":
        forge.acknowledge(row.payload["comment_id"])
    elif _is_outdated(bot, row):
        return
    else:
        forge.set_status(CommitStatus(**row.payload))
    row.sent_at = bot.clock()


def _is_outdated(bot: Bot, row: Announcement) -> bool:
    with bot.db.engine.connect() as connection:
        return connection.scalar(_NEWER, {"lane": row.lane, "id": row.id}) is not None


def _last_posted(bot: Bot, row: Announcement) -> int | None:
    sent = select(Announcement.comment_id).filter_by(marker=row.marker, state="done")
    with bot.db.read() as session:
        return session.scalar(sent.order_by(Announcement.id.desc()).limit(1))


def ending_of(marker: str | None) -> str:
    return f"<!-- dgl-bot:{marker} -->"


def _send_to_issue(bot: Bot, row: Announcement) -> None:
    forge, ending, own = bot.forges[row.repo], ending_of(row.marker), Issue.id == row.payload["issue_id"]
    with bot.db.read() as session:
        number = session.scalar(select(Issue.number).where(own))
    if not row.payload["title"]:
        if number is None:
            raise RefusedError("the issue to comment on was never opened")
        row.comment_id = _send_comment(bot, row, number)
    elif number is None:
        if not (number := forge.find_issue(ending, row.created_at - _DAY) if row.tries > 1 else None):
            _note_try(bot, row)
            number = forge.open_issue(row.payload["title"], f"{row.payload['body']}\n\n{ending}")
        with bot.db.write(locks.ROWS) as session:
            session.execute(update(Issue).where(own).values(number=number))


def _send_comment(bot: Bot, row: Announcement, number: int) -> int:
    forge, ending = bot.forges[row.repo], ending_of(row.marker)
    body = f"{row.payload['body']}\n\n{ending}"
    is_repair = row.payload.get("is_repair")
    if known := row.is_sticky and not is_repair and _last_posted(bot, row):
        with suppress(NotFoundError):  # someone deleted it
            forge.edit_comment(known, body)
            return known
    # An earlier try may have posted it without our hearing so.
    if not (posted := forge.find_comments(number, ending) if row.tries > 1 or is_repair else []):
        _note_try(bot, row)
        return forge.post_comment(number, body)
    for repeat in posted[1:]:
        with suppress(NotFoundError):
            forge.delete_comment(repeat)
    if row.is_sticky:  # it may hold an earlier text
        forge.edit_comment(posted[0], body)
    return posted[0]


def _note_try(bot: Bot, row: Announcement) -> None:
    """On the disk, so that even after a power cut the next try looks for the comment first."""
    with bot.db.write_rows() as connection:
        # SQLite would skip the disk for a row that stays the same.
        if not write_if_held(connection, Announcement, row.id, row.tries, not_before=row.not_before + 1):
            raise UnavailableError("another replica has taken this comment over")
