"""Counts and logs what this replica has done."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import structlog
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from sqlalchemy.orm.attributes import get_history
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dgl_bot.store.models import UNFINISHED, Attempt, Build, Job

_WAITS = (1, 5, 15, 60, 300, 900, 3600, 4 * 3600)
_LATENCIES = (0.005, 0.025, 0.1, 0.5, 2.5, 15, 90)

log = structlog.get_logger()


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        counter = partial(Counter, namespace="dgl_bot", registry=self.registry)
        histogram = partial(Histogram, namespace="dgl_bot", registry=self.registry)
        self._builds = counter("builds_finished", "Builds that ended", ["kind", "status"])
        self._jobs = counter("jobs_finished", "Jobs that ended", ["status"])
        self._attempts = counter("attempts_finished", "Attempts that ended", ["status"])
        self._waits = histogram("queue_wait_seconds", "From queued to claimed", ["labels"], buckets=_WAITS)
        self.requests = counter("http_requests", "Requests answered", ["route", "status"])
        self.latencies = histogram(
            "http_request_seconds", "Until an answer starts", ["route"], buckets=_LATENCIES
        )

    def of_flushed(self, row: Build | Job | Attempt) -> Iterator[Callable[[], None]]:
        """What to do once the transaction that has just written the row commits."""
        if not get_history(row, "status").added:
            return
        if isinstance(row, Attempt) and row.status == "running":
            waited = row.started_at - (row.job.queued_at or row.started_at)
            yield partial(self._waits.labels(",".join(row.job.labels)).observe, waited)
            yield partial(
                log.info,
                "job claimed",
                build=row.job.build_id,
                stage=row.job.name,
                attempt=row.id,
                runner=row.runner_id,
            )
        elif row.status in UNFINISHED:
            return
        elif isinstance(row, Attempt):
            yield self._attempts.labels(row.status).inc
            if row.status == "lost":
                yield partial(log.warning, "attempt lost", attempt=row.id, runner=row.runner_id)
        elif isinstance(row, Job):
            yield self._jobs.labels(row.status).inc
        else:
            yield self._builds.labels(row.kind, row.status).inc
            facts = {"repo": row.repo, "pull": row.pull and row.pull.number, "kind": row.kind}
            yield partial(
                log.info, "build finished", build=row.id, **facts, status=row.status, reason=row.reason
            )


def counting_requests(app: ASGIApp, metrics: Metrics) -> ASGIApp:
    """By the route's pattern, never by its address: that may hold a key, and a stranger can make up many."""

    async def counted(scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def noting(message: Message) -> None:
            if message["type"] == "http.response.start":
                route, seconds = getattr(scope.get("route"), "path", "other"), time.perf_counter() - started
                metrics.requests.labels(route, message["status"]).inc()
                metrics.latencies.labels(route).observe(seconds)
                log.debug(
                    "request",
                    method=scope["method"],
                    route=route,
                    status=message["status"],
                    seconds=round(seconds, 3),
                )
            await send(message)

        await app(scope, receive, noting)

    return counted
