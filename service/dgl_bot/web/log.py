"""A stage's log, a window of lines at a time."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, Query, Response
from markupsafe import Markup
from sqlalchemy.orm import Session

from dgl_bot.api import stages
from dgl_bot.api.access import Id
from dgl_bot.queries import runners
from dgl_bot.store.blobs.base import Blobs
from dgl_bot.store.logs import lines as log_lines
from dgl_bot.store.models import UNFINISHED, Attempt, Build, Job
from dgl_bot.web import terminal
from dgl_bot.web.frame import build_page
from dgl_bot.web.inputs import Number, Text
from dgl_bot.web.rendering import PageRoute, TheView
from dgl_runner.protocol import PREFIX

router = APIRouter(route_class=PageRoute)
WINDOW = 500
_MAX_MATCHES = 200
_MAX_SEARCH_CHARS = 200
_LEAD_IN = 20
"""Lines that are read before a window for the colour that they leave on."""
_SHOWN_FIRST = ("failed", "error", "running", "cancelled", "succeeded")


@dataclass(frozen=True)
class _Window:
    first: int = 1
    lines: list[tuple[str, Markup]] = field(default_factory=list)
    """Each with its kind."""
    is_at_end: bool = True

    @property
    def last(self) -> int:
        return self.first + len(self.lines) - 1


def _kind(line: bytes) -> str:
    return "command" if line.startswith(b"$ ") else "note" if line.startswith(PREFIX.encode()) else ""


def _window(session: Session, blobs: Blobs, attempt: Attempt, start: int | None) -> _Window:
    """Without a start, or past the log's end, the last lines."""
    end = attempt.log_lines + 1
    first = start if start and start <= end else max(1, end - WINDOW + 1)
    lead_in = min(_LEAD_IN, first - 1)
    lines = log_lines.read(session, blobs, attempt, first - lead_in, first + WINDOW)
    shown = list(zip(map(_kind, lines), terminal.render(lines), strict=True))[lead_in:]
    return _Window(first, shown[:WINDOW], len(shown) <= WINDOW)


def _start_for(attempt: Attempt, line: int | None) -> int | None:
    return max(1, line - WINDOW // 4) if line and line <= attempt.log_lines + 1 else None


def _shown_first(build: Build) -> Job | None:
    ranked = (job for status in _SHOWN_FIRST for job in build.jobs if job.status == status)
    return next((job for job in ranked if job.last_attempt), build.jobs[0] if build.jobs else None)


@router.get("/builds/{build_id}/log")
def log_page(
    view: TheView,
    build_id: Id,
    stage: Text = "",
    attempt: Number = None,
    start: Number = None,
    line: Number = None,
    to: Number = None,
    q: Annotated[str, Query(max_length=_MAX_SEARCH_CHARS)] = "",
) -> Response:
    blobs, words = view.bot.blobs, q.replace("\n", " ").replace("\r", " ")
    with view.bot.db.read() as session:
        build = view.caller.build(session, build_id)
        job = stages.named(build, stage) if stage else _shown_first(build)
        number, shown = stages.numbered(job, attempt) if job else (1, None)
        window, matches, more = _Window(), None, None
        waits = runners.of_build(view.bot, session, build) if job and job.status in UNFINISHED else []
        if shown and words:
            matches, more = log_lines.search(session, blobs, shown, words, start or 1, _MAX_MATCHES)
        elif shown:
            window = _window(session, blobs, shown, start or _start_for(shown, line))
        return build_page(
            view,
            session,
            build,
            "log.html",
            job=job,
            attempts=job.executed.attempts if job else [],
            number=number,
            is_pinned=bool(attempt or (line and shown)),  # a later attempt has other lines
            wait=next((wait for wait in waits if wait.job is job), None),
            missing=line if line and not words and window.is_at_end and line > window.last else None,
            window=window,
            size=WINDOW,
            marked=range(line, max(line, to or 0) + 1) if line else range(0),
            q=words,
            matches=matches,
            more=more,
            max_search_chars=_MAX_SEARCH_CHARS,
        )
