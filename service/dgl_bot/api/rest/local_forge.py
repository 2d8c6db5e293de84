"""REST: pull requests and threads on the local forge."""

from fastapi import APIRouter
from pydantic import BaseModel, Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from dgl_bot.api.access import Caller, Id, TheBot, TheCaller
from dgl_bot.api.errors import ApiError
from dgl_bot.api.rest import schemas
from dgl_bot.api.rest.paging import Page, ThePaging
from dgl_bot.commands.parser import MAX_COMMENT_CHARS
from dgl_bot.forges.local import LocalForge
from dgl_bot.forges.protocol import Commented, PullChanged, UnavailableError
from dgl_bot.messages import inbox, outbox
from dgl_bot.store import locks
from dgl_bot.store.models import LocalComment, LocalPull
from dgl_bot.text.spelling import suggestion

router = APIRouter(prefix="/api/v1/repos/{owner}/{repo}/pulls", tags=["local forge"])


class NewPull(BaseModel):
    head: str = Field(max_length=255)
    base: str = Field(max_length=255)
    title: str | None = Field(default=None, max_length=500)


class NewComment(BaseModel):
    body: str = Field(min_length=1, max_length=MAX_COMMENT_CHARS)


def _local(caller: Caller, owner: str, repo: str) -> tuple[str, LocalForge]:
    name = caller.repo(owner, repo)
    forge = caller.bot.forges[name]
    if not isinstance(forge, LocalForge):
        raise ApiError(404, "not_local", "This repository's pull requests and comments are on its own forge.")
    return name, forge


def _check_exists(session: Session, repo: str, number: int) -> None:
    if not session.scalar(select(LocalPull.id).filter_by(repo=repo, number=number)):
        raise ApiError(404, "not_found", "There is no such pull request.")


def _comment(row: LocalComment) -> schemas.Comment:
    return schemas.Comment.of(row, body=outbox.without_marker(row.body))


@router.post("", status_code=201)
def open_pull(bot: TheBot, caller: TheCaller, owner: str, repo: str, new: NewPull) -> schemas.LocalPull:
    """A pair of branches has one pull request: opening it again gives the same one."""
    name, forge = _local(caller, owner, repo)
    token = caller.admin(name)
    try:
        forge.repository()
        branches = forge.branches()
    except UnavailableError as error:
        raise ApiError(503, "unreadable", str(error)) from None
    for branch in (new.head, new.base):
        if branch not in branches:
            advice = suggestion(branch, branches, repr)
            raise ApiError(422, "no_branch", f"There is no branch {branch!r}{advice}")
    if new.head == new.base:
        raise ApiError(422, "invalid", "The head and the base must be different branches.")
    with bot.change() as change:
        pull = change.session.scalar(select(LocalPull).filter_by(repo=name, head=new.head, base=new.base))
        if pull is None:
            last = change.session.scalar(select(func.max(LocalPull.number)).where(LocalPull.repo == name))
            pull = LocalPull(repo=name, number=(last or 0) + 1, head=new.head, base=new.base)
            pull.title, pull.author, pull.created_at = new.title or new.head, token.name, change.now
            change.session.add(pull)
            inbox.put(change, name, PullChanged(pull.number))
        return schemas.LocalPull.of(pull)


@router.post("/{pull}/comments", status_code=201)
def post_comment(caller: TheCaller, owner: str, repo: str, pull: Id, new: NewComment) -> schemas.Comment:
    """The token's name is the comment's author."""
    return add_comment(caller, owner, repo, pull, new.body)


def add_comment(
    caller: Caller, owner: str, repo: str, pull: int, body: str, seen: int | None = None
) -> schemas.Comment:
    """`seen` is the last comment on a form's page. The same text after it is that form, sent twice."""
    name, _ = _local(caller, owner, repo)
    author = caller.admin(name).name
    with caller.bot.change(locks.pull(name, pull)) as change:
        _check_exists(change.session, name, pull)
        same = select(LocalComment).filter_by(repo=name, number=pull, author=author, body=body)
        if seen is not None and (sent := change.session.scalar(same.where(LocalComment.id > seen).limit(1))):
            return _comment(sent)
        row = LocalComment(repo=name, number=pull, author=author, body=body, created_at=change.now)
        change.session.add(row)
        change.session.flush()
        inbox.put(change, name, Commented(pull, row.id, author, body, change.now))
        return _comment(row)


@router.get("/{pull}/comments")
def list_comments(
    bot: TheBot, caller: TheCaller, paging: ThePaging, owner: str, repo: str, pull: Id
) -> Page[schemas.Comment]:
    name, _ = _local(caller, owner, repo)
    with bot.db.read() as session:
        _check_exists(session, name, pull)
        return paging.page(
            session, LocalComment, select(LocalComment).filter_by(repo=name, number=pull), _comment
        )
