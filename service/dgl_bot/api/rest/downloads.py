"""REST: a build's whole comparison as a file."""

from collections.abc import Iterator

from fastapi import APIRouter
from fastapi.responses import Response, StreamingResponse
from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import selectinload

from dgl_bot.api.access import Id, TheBot, TheCaller
from dgl_bot.api.rest import schemas
from dgl_bot.reports.benchmarks import worst_first
from dgl_bot.reports.spreadsheet import benchmarks_csv
from dgl_bot.store.models import BenchmarkRecord

router = APIRouter(prefix="/api/v1/builds/{build_id}", tags=["benchmarks"])
_BATCH = 100


class Comparison(BaseModel):
    build: schemas.Build
    benchmarks: list[schemas.Benchmark]


class _CsvResponse(Response):
    media_type = "text/csv"


def _as_file(number: int, suffix: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="benchmarks-{number}.{suffix}"'}


@router.get("/benchmarks.csv", response_class=_CsvResponse)
def download_benchmarks_csv(bot: TheBot, caller: TheCaller, build_id: Id) -> Response:
    """Every benchmark, worst first."""
    with bot.db.read() as session:
        build = caller.build(session, build_id)
        rows = [
            (job.name, row)
            for job in build.jobs
            for row in worst_first(session.scalars(select(BenchmarkRecord).filter_by(job_id=job.id)).all())
        ]
        return _CsvResponse(benchmarks_csv(rows), headers=_as_file(build.number, "csv"))


@router.get("/benchmarks.json", response_model=Comparison)
def download_benchmarks_json(bot: TheBot, caller: TheCaller, build_id: Id) -> Response:
    """The build, and every benchmark with its samples."""
    with bot.db.read() as session:
        build = caller.build(session, build_id)
        opening = f'{{"build":{schemas.build(build).model_dump_json()},"benchmarks":['
        stages = {job.id: job.name for job in build.jobs}
        own = select(BenchmarkRecord.id).where(BenchmarkRecord.job_id.in_(stages))
        ids = session.scalars(own.order_by(BenchmarkRecord.id)).all()

    def pieces() -> Iterator[str]:
        yield opening
        for start in range(0, len(ids), _BATCH):
            batch = select(BenchmarkRecord).where(BenchmarkRecord.id.in_(ids[start : start + _BATCH]))
            with bot.db.read() as session:
                rows = session.scalars(
                    batch.order_by(BenchmarkRecord.id).options(selectinload(BenchmarkRecord.samples))
                )
                text = ",".join(
                    schemas.Benchmark.of(row, stage=stages[row.job_id]).model_dump_json() for row in rows
                )
            yield "," * bool(start) + text
        yield "]}"

    return StreamingResponse(pieces(), headers=_as_file(build.number, "json"), media_type="application/json")
