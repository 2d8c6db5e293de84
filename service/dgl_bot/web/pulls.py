"""Pull requests, and on the local forge their threads."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response
from markupsafe import Markup
from pydantic import ValidationError
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from dgl_bot.api.access import Id
from dgl_bot.api.errors import ApiError
from dgl_bot.api.rest import local_forge
from dgl_bot.commands.parser import MAX_COMMENT_CHARS
from dgl_bot.forges.local import LocalForge
from dgl_bot.forges.protocol import UnavailableError
from dgl_bot.handlers import sightings
from dgl_bot.handlers.verbs import VERBS
from dgl_bot.messages import outbox
from dgl_bot.queries import builds as listing
from dgl_bot.store.models import LocalComment, LocalPull
from dgl_bot.web import comments
from dgl_bot.web.forms import NOT_SENT, TheWriter
from dgl_bot.web.inputs import Number, Text, complaint
from dgl_bot.web.rendering import PageRoute, TheView, View, see

router = APIRouter(route_class=PageRoute)
_PAGE = 30
_State = Literal["open", "closed", "all"]


@dataclass(frozen=True)
class _Comment:
    row: LocalComment
    is_own: bool
    html: Markup


@router.get("/pulls")
def pulls_page(view: TheView, repo: Text = "", state: _State = "open", before: Number = None) -> Response:
    return _pulls_page(view, view.repo(repo), state, before)


def _pulls_page(
    view: View,
    repo: str,
    state: _State = "open",
    before: int | None = None,
    draft: dict[str, str] | None = None,
    status: int = 200,
    problem: str = "",
) -> Response:
    forge, branches = view.bot.forges[repo], []
    if can_open := isinstance(forge, LocalForge) and view.caller.is_admin(repo):
        with suppress(UnavailableError):  # opening one then says why
            branches = list(forge.branches())
    with view.bot.db.read() as session:
        is_open = None if state == "all" else state == "open"
        found = listing.pulls(session, repo, is_open=is_open, before=before, limit=_PAGE + 1)
        return view.page(
            "pulls.html",
            status,
            repo=repo,
            state=state,
            pulls=found[:_PAGE],
            older=found[_PAGE - 1][0].number if found[_PAGE:] else None,
            can_open=can_open,
            branches=branches,
            draft=draft or {},
            problem=problem,
        )


@router.post("/repos/{owner}/{repo}/pulls")
def open_pull(writer: TheWriter, owner: str, repo: str) -> Response:
    view, draft = writer.view, writer.draft
    if not view.caller.token:
        return writer.sign_in_page()
    name = view.caller.repo(owner, repo)
    refuse = partial(_pulls_page, view, name, draft=draft)
    if not writer.is_proven:
        return refuse(status=403, problem=NOT_SENT)
    try:
        new = local_forge.NewPull(head=draft["head"], base=draft["base"], title=draft["title"])
        pull = local_forge.open_pull(view.bot, view.caller, owner, repo, new)
    except ValidationError as error:
        return refuse(status=422, problem=complaint(error))
    except ApiError as error:
        return refuse(status=error.status_code, problem=error.detail)
    if draft["title"] not in ("", pull.title):
        problem = (
            f"These branches already have a pull request, so none was opened: #{pull.number}, {pull.title}"
        )
        return refuse(status=409, problem=problem)
    return see(view.pull_url(name, pull.number))


@router.get("/repos/{owner}/{repo}/pulls/{number}")
def pull_page(view: TheView, owner: str, repo: str, number: Id, before: Number = None) -> Response:
    return _pull_page(view, view.caller.repo(owner, repo), number, before)


def _pull_page(
    view: View,
    repo: str,
    number: int,
    before: int | None = None,
    draft: str = "",
    status: int = 200,
    problem: str = "",
) -> Response:
    with view.bot.db.read() as session:
        pull = sightings.find(session, repo, number)
        # The local forge knows of a pull request a moment before the bot does.
        local = session.scalar(select(LocalPull).filter_by(repo=repo, number=number))
        local = local if isinstance(view.bot.forges[repo], LocalForge) else None
        if not (pull or local):
            raise ApiError(404, "not_found", "There is no such pull request.")
        builds = listing.builds(session, [repo], listing.Filters(pull=number), limit=_PAGE + 1)
        thread = _thread(session, local, before) if local else []
        return view.page(
            "pull.html",
            status,
            repo=repo,
            pull=pull,
            local=local,
            builds=builds[:_PAGE],
            has_older_builds=len(builds) > _PAGE,
            thread=thread[-_PAGE:],
            has_earlier_comments=len(thread) > _PAGE,
            before=before,
            seen=session.scalar(select(func.max(LocalComment.id)).filter_by(repo=repo, number=number)) or 0,
            commands=VERBS.values(),
            draft=draft,
            problem=problem,
        )


def _thread(session: Session, pull: LocalPull, before: int | None) -> list[_Comment]:
    query = select(LocalComment).filter_by(repo=pull.repo, number=pull.number)
    query = query.where(LocalComment.id < before) if before else query
    rows = session.scalars(query.order_by(LocalComment.id.desc()).limit(_PAGE + 1)).all()
    return [
        _Comment(row, outbox.is_own(row.body), comments.render(outbox.without_marker(row.body)))
        for row in reversed(rows)
    ]


@router.post("/repos/{owner}/{repo}/pulls/{number}/comments")
def post_comment(
    writer: TheWriter,
    owner: str,
    repo: str,
    number: Id,
    seen: Annotated[int | None, Form(ge=0, lt=2**31)] = None,
) -> Response:
    view, body = writer.view, writer.draft["body"]
    if not view.caller.token:
        return writer.sign_in_page()
    name = view.caller.repo(owner, repo)
    refuse = partial(_pull_page, view, name, number, draft=body)
    if not view.caller.is_admin(name):
        return refuse(status=403, problem="Nothing was sent, since only an admin token can comment.")
    if not writer.is_proven:
        return refuse(status=403, problem=NOT_SENT)
    if not body.strip() or len(body) > MAX_COMMENT_CHARS:
        return refuse(status=422, problem=f"A comment has 1 to {MAX_COMMENT_CHARS:,} characters.")
    comment = local_forge.add_comment(view.caller, owner, repo, number, body, seen)
    return see(f"{view.pull_url(name, number)}#comment-{comment.id}")
