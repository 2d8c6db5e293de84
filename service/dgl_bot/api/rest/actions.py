"""REST: starting, retrying and cancelling builds. Each takes an admin token."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

from fastapi import APIRouter, Body
from pydantic import BaseModel, ConfigDict, Field

from dgl_bot.api.access import Caller, Id, TheCaller
from dgl_bot.api.errors import ApiError
from dgl_bot.api.rest import schemas
from dgl_bot.commands.model import Bench, Bisect, Ci, Retry, Run
from dgl_bot.commands.parser import MAX_LINE_CHARS
from dgl_bot.config.pipeline import MAX_STAGES
from dgl_bot.forges.protocol import ForgeError, NotFoundError
from dgl_bot.git import GitError
from dgl_bot.handlers import requests
from dgl_bot.handlers.start_build import Starting, UnnamedCommitError
from dgl_bot.planning.errors import DeclinedError, NotTheHeadError

router = APIRouter(prefix="/api/v1", tags=["builds"])

_Word = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", min_length=1, max_length=MAX_LINE_CHARS)]


class _NewBuild(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    sha: str | None = Field(default=None, pattern=r"^[0-9a-fA-F]{7,64}$")
    """Nothing runs unless the head starts with it. To approve an outsider's commit, give all of it."""


class NewCi(_NewBuild):
    command: Literal["ci", "retry"]

    def typed(self) -> Starting:
        return Ci() if self.command == "ci" else Retry()


class _NewComparison(_NewBuild):
    tests: list[_Word] = Field(default=["all"], min_length=1, max_length=100)
    """Suites, parts of benchmarks' names, or regular expressions."""

    def _selection(self) -> tuple[str, ...]:
        return ("all",) if "all" in map(str.lower, self.tests) else tuple(dict.fromkeys(self.tests))


class NewBench(_NewComparison):
    command: Literal["bench"]
    instance: _Word = Bench.instance

    def typed(self) -> Starting:
        return Bench(self.instance.lower(), self._selection())


class NewRun(_NewComparison):
    command: Literal["run", "bisect"]
    instance: _Word
    branch: _Word | None = None
    """What to compare with. Default: the pull request's target."""

    def typed(self) -> Starting:
        return (Run if self.command == "run" else Bisect)(
            self.instance.lower(), self._selection(), self.branch
        )


class NewBranchBuild(_NewBuild):
    branch: _Word
    stages: list[_Word] = Field(default=[], max_length=MAX_STAGES)
    """Only these, and what they need. Default: all that have `manual` in their `when`."""


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except DeclinedError as error:
        code = "needs_sha" if isinstance(error, UnnamedCommitError) else "declined"
        raise ApiError(
            409, code, str(error), {"Retry-After": "1"} if isinstance(error, NotTheHeadError) else None
        ) from None
    except NotFoundError:
        raise ApiError(404, "not_found", "There is no such pull request.") from None
    except (ForgeError, GitError) as error:
        raise ApiError(502, "forge_failed", f"Nothing ran, because the forge failed: {error}") from None


def _shaped(caller: Caller, build_id: int) -> schemas.Build:
    with caller.bot.db.read() as session:
        return schemas.build(caller.build(session, build_id))


def _admin_of(caller: Caller, build_id: int) -> str:
    """The token's name. A stranger is turned away before any lock is taken."""
    with caller.bot.db.read() as session:
        build = caller.build(session, build_id)
    name = caller.admin(build.repo).name
    if build.repo not in caller.repos:
        raise ApiError(404, "not_found", "This repository is no longer in the settings.")
    return name


@router.post("/repos/{owner}/{repo}/pulls/{pull}/builds", status_code=201)
def start_build(
    caller: TheCaller,
    owner: str,
    repo: str,
    pull: Id,
    new: Annotated[NewCi | NewRun | NewBench, Body(discriminator="command")],
) -> schemas.Build:
    """Does what the command does in a comment, or joins the unfinished build that does the same.

    The body is an item of what `dgl-bot parse` prints.
    """
    name = caller.repo(owner, repo)
    author = caller.admin(name).name
    with _refusing():
        build_id = requests.on_pull(caller.bot, name, pull, author, new.typed(), new.sha and new.sha.lower())
    return _shaped(caller, build_id)


@router.post("/repos/{owner}/{repo}/builds", status_code=201)
def start_branch_build(caller: TheCaller, owner: str, repo: str, new: NewBranchBuild) -> schemas.Build:
    """Builds a branch by hand, or joins the unfinished build that does the same."""
    name = caller.repo(owner, repo)
    author, sha = caller.admin(name).name, new.sha and new.sha.lower()
    with _refusing():
        return _shaped(caller, requests.on_branch(caller.bot, name, new.branch, new.stages, author, sha))


@router.post("/builds/{build_id}/retry", status_code=201)
def retry_build(caller: TheCaller, build_id: Id) -> schemas.Build:
    """A new build of this CI build's very tree, which reuses the stages that passed. It approves nothing."""
    author = _admin_of(caller, build_id)
    with _refusing():
        return _shaped(caller, requests.retry(caller.bot, build_id, author))


@router.post("/builds/{build_id}/cancel")
def cancel_build(caller: TheCaller, build_id: Id) -> schemas.Build:
    author = _admin_of(caller, build_id)
    try:
        requests.cancel(caller.bot, build_id, author)
    except DeclinedError as error:
        raise ApiError(409, "finished", str(error)) from None
    return _shaped(caller, build_id)
