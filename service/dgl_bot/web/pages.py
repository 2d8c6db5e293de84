"""The page behind each "Report path" link."""

from datetime import UTC, datetime
from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse, HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from sqlalchemy import select

from dgl_bot.api.access import Id, TheBot, TheCaller
from dgl_bot.insight.failures import FAILING
from dgl_bot.reports import benchmarks, results, statuses, units
from dgl_bot.store.models import UNFINISHED, BenchmarkRecord, CaseRecord, Job

router = APIRouter(include_in_schema=False)
_MAX_FAILURES = 500
_templates = Environment(
    loader=PackageLoader("dgl_bot.web"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_templates.globals.update(benchmarks=benchmarks, results=results, statuses=statuses, units=units)
_templates.filters["utc"] = lambda time: datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


@router.get("/builds/{build_id}")
def build_page(bot: TheBot, caller: TheCaller, build_id: Id) -> HTMLResponse:
    with bot.db.read() as session:
        build = caller.build(session, build_id)
        failing = select(CaseRecord).where(CaseRecord.outcome.in_(FAILING)).join(Job)
        failing = failing.filter_by(build_id=build.id, side="head").order_by(CaseRecord.id)
        page = _templates.get_template("build.html").render(
            build=build,
            is_live=build.status in UNFINISHED,
            links=bot.links,
            failures=session.scalars(failing.limit(_MAX_FAILURES)).all(),
            max_failures=_MAX_FAILURES,
            rows=session.scalars(select(BenchmarkRecord).join(Job).filter_by(build_id=build.id)).all(),
        )
    return HTMLResponse(page)


@router.get("/style.css")
def style() -> FileResponse:
    return FileResponse(Path(__file__).with_name("style.css"))
