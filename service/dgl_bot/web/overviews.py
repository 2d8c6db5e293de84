"""The lists that span builds: recent builds, flaky tests, and the runners with their queue."""

from typing import Annotated, get_args

from fastapi import APIRouter, Query, Response

from dgl_bot.queries import builds, flaky_tests
from dgl_bot.queries.runners import present_runners, runner_states, waiting_jobs
from dgl_bot.store.models import BuildKind, BuildStatus, Runner
from dgl_bot.web.inputs import Blank, Number, PageNumber, Text
from dgl_bot.web.rendering import PageRoute, TheView

router = APIRouter(route_class=PageRoute)
_PAGE = 30
_LONG_PAGE = 200
_Sha = Annotated[Annotated[str, Query(pattern=r"^[0-9a-fA-F]{4,64}$")] | None, Blank]


@router.get("/")
def builds_page(
    view: TheView,
    repo: Text = "",
    status: Annotated[BuildStatus | None, Blank] = None,
    kind: Annotated[BuildKind | None, Blank] = None,
    branch: Text = "",
    sha: _Sha = None,
    pull: Number = None,
    before: Number = None,
) -> Response:
    filters = builds.Filters(
        sha=sha,
        status=frozenset([status] if status else ()),
        kind=frozenset([kind] if kind else ()),
        pull=pull,
        branch=branch.strip() or None,
        with_pulls=True,
    )
    with view.bot.db.read() as session:
        found = builds.builds(session, view.caller.readable(repo), filters, before, _PAGE + 1)
        return view.page(
            "builds.html",
            repo=repo.lower(),
            filters=filters,
            status=status,
            kind=kind,
            statuses=get_args(BuildStatus),
            is_filtered=filters != builds.Filters(with_pulls=True) or before,
            builds=found[:_PAGE],
            older=found[_PAGE - 1].id if found[_PAGE:] else None,
        )


@router.get("/flaky")
def flaky_page(
    view: TheView,
    repo: Text = "",
    after: Annotated[str | None, Query(pattern=flaky_tests.CURSOR_PATTERN)] = None,
) -> Response:
    name = view.repo(repo)
    with view.bot.db.read() as session:
        found = flaky_tests.flaky_tests(session, name, view.bot.clock(), after, _PAGE + 1)
        onward = found[_PAGE - 1].cursor if found[_PAGE:] else None
        return view.page("flaky.html", repo=name, tests=found[:_PAGE], onward=onward)


@router.get("/runners")
def runners_page(view: TheView, after: Number = None, page: PageNumber = 1) -> Response:
    view.caller.reader()
    with view.bot.db.read() as session:
        runners = session.scalars(present_runners().order_by(Runner.name, Runner.id))
        states = sorted(runner_states(view.bot, session, runners), key=lambda state: not state.online)
        waits = waiting_jobs(view.bot, session, view.caller.repos, after, _LONG_PAGE + 1)
        start = (page - 1) * _LONG_PAGE
        return view.page(
            "runners.html",
            states=states[start : start + _LONG_PAGE],
            online=sum(state.online for state in states),
            total=len(states),
            page=page,
            size=_LONG_PAGE,
            waits=waits[:_LONG_PAGE],
            onward=waits[_LONG_PAGE - 1].job.id if waits[_LONG_PAGE:] else None,
        )
