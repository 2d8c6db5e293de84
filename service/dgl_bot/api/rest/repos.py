"""REST: repositories, with their pull requests, flaky tests and badge."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from dgl_bot.api.access import Id, TheBot, TheCaller
from dgl_bot.api.errors import ApiError
from dgl_bot.api.rest import schemas
from dgl_bot.api.rest.paging import CURSOR, Limit, Page, ThePaging, page_of
from dgl_bot.bot import Bot
from dgl_bot.queries import builds, flaky_tests
from dgl_bot.reports.badge import badge

router = APIRouter(prefix="/api/v1/repos", tags=["repositories"])


class _Svg(Response):
    media_type = "image/svg+xml"


def _repository(bot: Bot, repo: str) -> schemas.Repository:
    settings = bot.settings.repositories[repo]
    with bot.db.read() as session:
        last = builds.last_result(session, repo)
        brief = last and schemas.BuildInBrief.of(last)
    return schemas.Repository(name=repo, forge=settings.forge, public=settings.public, last_result=brief)


@router.get("")
def list_repositories(
    bot: TheBot,
    caller: TheCaller,
    cursor: Annotated[str, Query(max_length=201, description=CURSOR)] = "",
    limit: Limit = 100,
) -> Page[schemas.Repository]:
    """Those that the caller may read, by name."""
    following = sorted(repo for repo in caller.readable() if repo > cursor)
    return page_of(following, limit, str, lambda repo: _repository(bot, repo))


@router.get("/{owner}/{repo}")
def get_repository(bot: TheBot, caller: TheCaller, owner: str, repo: str) -> schemas.Repository:
    return _repository(bot, caller.repo(owner, repo))


@router.get("/{owner}/{repo}/pulls")
def list_pulls(
    bot: TheBot,
    caller: TheCaller,
    paging: ThePaging,
    owner: str,
    repo: str,
    state: Literal["open", "closed"] | None = None,
    head: Annotated[
        str | None, Query(pattern=r"^[^\x00]{1,500}$", description="Its branch. In a fork, `owner:branch`.")
    ] = None,
) -> Page[schemas.PullRequest]:
    """Those that the bot has seen, highest number first."""
    is_open = None if state is None else state == "open"
    with bot.db.read() as session:
        found = builds.pulls(
            session, caller.repo(owner, repo), is_open, paging.position, paging.limit + 1, head
        )
        return page_of(found, paging.limit, lambda row: row[0].number, lambda row: schemas.pull_request(*row))


@router.get("/{owner}/{repo}/pulls/{pull}")
def get_pull(bot: TheBot, caller: TheCaller, owner: str, repo: str, pull: Id) -> schemas.PullRequest:
    with bot.db.read() as session:
        if found := builds.pull(session, caller.repo(owner, repo), pull):
            return schemas.pull_request(*found)
    raise ApiError(404, "not_found", "The bot has seen no such pull request.")


@router.get("/{owner}/{repo}/flaky")
def list_flaky_tests(
    bot: TheBot,
    caller: TheCaller,
    owner: str,
    repo: str,
    cursor: Annotated[str | None, Query(pattern=flaky_tests.CURSOR_PATTERN, description=CURSOR)] = None,
    limit: Limit = 100,
) -> Page[schemas.FlakyTest]:
    """The tests that both passed and failed on one tree in the last 30 days, most frequent first."""
    with bot.db.read() as session:
        found = flaky_tests.flaky_tests(session, caller.repo(owner, repo), bot.clock(), cursor, limit + 1)
        return page_of(found, limit, lambda test: test.cursor, schemas.flaky_test)


@router.get("/{owner}/{repo}/badge.svg", response_class=_Svg)
def get_badge(
    bot: TheBot,
    caller: TheCaller,
    owner: str,
    repo: str,
    label: Annotated[str, Query(min_length=1, max_length=50, description="The text on its left.")] = "CI",
) -> Response:
    """The last result of CI on the default branch, as an image for a README."""
    with bot.db.read() as session:
        last = builds.last_result(session, caller.repo(owner, repo))
    # Forges serve a README's images through a cache of their own, which obeys this.
    return _Svg(badge(label, last.status if last else None), headers={"Cache-Control": "private, no-cache"})
