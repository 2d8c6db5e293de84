"""A build's summary, behind each "Report path" link, and its tests."""

from typing import Annotated, Literal

from fastapi import APIRouter, Response
from sqlalchemy import func, select

from dgl_bot.analysis.failures import FAILING
from dgl_bot.api.access import Id
from dgl_bot.api.errors import ApiError
from dgl_bot.api.rest import actions
from dgl_bot.builds.bisection import followed_results, search_of
from dgl_bot.handlers import requests
from dgl_bot.queries import runners
from dgl_bot.reports.stage_groups import grouped
from dgl_bot.store.models import UNFINISHED, CaseRecord
from dgl_bot.web import graph
from dgl_bot.web.comparison import Comparison
from dgl_bot.web.forms import TheSender
from dgl_bot.web.frame import build_page
from dgl_bot.web.inputs import Blank, PageNumber, Text, with_words
from dgl_bot.web.rendering import PageRoute, TheView, see
from dgl_runner.protocol import COMPARED, Outcome

router = APIRouter(route_class=PageRoute)
_MAX_FAILURES = 30
_TESTS_PAGE = 100
_NEW_FIRST = (func.coalesce(CaseRecord.mark, "new") != "new", CaseRecord.id)


@router.get("/builds/{build_id}")
def summary_page(view: TheView, build_id: Id) -> Response:
    with view.bot.db.read() as session:
        build = view.caller.build(session, build_id)
        head = [job for job in build.jobs if job.side == "head"]
        failing = {job.executed.id: job for job in head if job.test_counts.keys() & FAILING}
        query = select(CaseRecord).where(CaseRecord.job_id.in_(failing), CaseRecord.outcome.in_(FAILING))
        # A bisection's steps may fail, and it tells of them itself.
        ended_badly = [job for job in build.stages if job.status in ("failed", "error")]
        bisection = search_of(session, build) if build.traits.has_steps else None
        followed = followed_results(session, bisection, build) if bisection else {}
        waits = runners.of_build(view.bot, session, build) if build.status in UNFINISHED else []
        return build_page(
            view,
            session,
            build,
            "summary.html",
            stages=failing,
            failures=session.scalars(query.order_by(*_NEW_FIRST).limit(_MAX_FAILURES)).all(),
            failure_count=sum(job.test_counts.get(o, 0) for job in failing.values() for o in FAILING),
            troubled=[j for j in ended_badly if j.side == "head" and j.executed.id not in failing],
            comparison=Comparison.read(session, build),
            groups=(groups := grouped(build.jobs)),
            graph=graph.lay_out(groups),
            node=(graph.NODE_WIDTH, graph.NODE_HEIGHT),
            waits={wait.job.id: wait for wait in waits},
            bisection=bisection,
            followed={job_id: row for job_id, row in followed.items() if row.verdict in COMPARED},
        )


@router.get("/builds/{build_id}/tests")
def tests_page(
    view: TheView,
    build_id: Id,
    stage: Text = "",
    outcome: Annotated[Outcome | None, Blank] = None,
    q: Text = "",
    order: Literal["failing", "slowest"] = "failing",
    page: PageNumber = 1,
) -> Response:
    with view.bot.db.read() as session:
        build = view.caller.build(session, build_id)
        stages = {job.executed.id: job for job in build.jobs if stage in ("", job.name)}
        name = CaseRecord.classname + "." + CaseRecord.name
        wanted = [CaseRecord.job_id.in_(stages), *with_words(name, q)]
        wanted += [CaseRecord.outcome == outcome] if outcome else []
        query = select(CaseRecord).where(*wanted)
        if order == "slowest":
            query = query.order_by(CaseRecord.seconds.desc().nulls_last(), CaseRecord.id)
        else:
            query = query.order_by(CaseRecord.outcome.not_in(FAILING), *_NEW_FIRST)
        return build_page(
            view,
            session,
            build,
            "tests.html",
            stages=stages,
            cases=session.scalars(query.offset((page - 1) * _TESTS_PAGE).limit(_TESTS_PAGE)).all(),
            total=session.scalar(select(func.count()).where(*wanted)),
            page=page,
            size=_TESTS_PAGE,
            stage=stage,
            outcome=outcome,
            q=q,
            order=order,
        )


@router.post("/builds/{build_id}/cancel")
def cancel(view: TheSender, build_id: Id) -> Response:
    try:
        actions.cancel_build(view.caller, build_id)
    except ApiError as error:
        if error.code != "finished":  # as after a second click; its page says how it ended
            raise
    return see(view.url(f"/builds/{build_id}"))


@router.post("/builds/{build_id}/retry")
def retry(view: TheSender, build_id: Id) -> Response:
    try:
        return see(view.url(f"/builds/{actions.retry_build(view.caller, build_id).id}"))
    except ApiError as error:
        if error.code != "declined":
            raise
        with view.bot.db.read() as session:
            old = view.caller.build(session, build_id)
            newer = requests.newer_than(session, old) if old.kind == "ci" else None
        if not newer or newer.sha != old.sha:
            raise
        return see(view.url(f"/builds/{newer.id}"))  # as after a second click
