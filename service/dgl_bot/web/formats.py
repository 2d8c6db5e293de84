"""Small pieces of text for the templates."""

import re
from datetime import UTC, datetime

from markupsafe import Markup, escape

from dgl_bot.reports import statuses
from dgl_bot.store import kinds
from dgl_bot.store.models import Build, Job
from dgl_bot.text import units

KINDS = {kind: traits.label for kind, traits in kinds.KINDS.items()}
_AGES = ((86400, "day"), (3600, "hour"), (60, "minute"))
_DATE_AFTER = 30 * 86400


def prose(text: str) -> Markup:
    """Plain text in which names stand in backticks."""
    parts = re.split(r"`([^`]+)`", text)
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else escape(part)
        for index, part in enumerate(parts)
    )


def dotted(name: str) -> Markup:
    """A test's or a benchmark's name, which breaks between its parts where it must."""
    parts = re.split(r"(?<=[.:/])(?=[^\d:])|(?=\[)", name)
    return Markup('<code class="name" title="{}">{}</code>').format(name, Markup("<wbr>").join(parts))


def date(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d}"


def ago(time: float, now: float) -> Markup:
    moment, age = datetime.fromtimestamp(time, UTC), now - time
    spans = (f"{units.count(int(age // size), noun)} ago" for size, noun in _AGES if age >= size)
    words = date(time) if age > _DATE_AFTER else next(spans, "just now")
    return Markup('<time datetime="{}" title="{}">{}</time>').format(
        moment.isoformat(timespec="seconds"), f"{moment:%Y-%m-%d %H:%M:%S} UTC", words
    )


def elapsed(work: Build | Job, now: float) -> str:
    return units.duration(max(0, (work.finished_at or now) - work.started_at)) if work.started_at else ""


def tone(work: Build | Job) -> str:
    """Names its colour and its icon."""
    return work.reason if work.reason and work.reason in statuses.CAVEATS else work.status


def headline(build: Build) -> str:
    """The comment's status line, without its emoji."""
    return statuses.status_line(build).partition(" ")[2]


def web_address(url: str | None) -> str | None:
    return url if url and url.startswith(("https://", "http://")) else None
