"""A build's stages as they are shown, with the cells of a matrix together."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from dgl_bot.store.models import Job, JobStatus

_WORST_FIRST: tuple[JobStatus, ...] = (
    "failed",
    "error",
    "running",
    "queued",
    "waiting",
    "cancelled",
    "succeeded",
    "skipped",
)


@dataclass(frozen=True, eq=False)
class Group:
    name: str
    jobs: list[Job]
    needs: list[str]

    @property
    def is_matrix(self) -> bool:
        return self.jobs[0].group is not None

    @property
    def status(self) -> JobStatus:
        return min((job.status for job in self.jobs), key=_WORST_FIRST.index)

    @property
    def tally(self) -> str:
        counts = Counter(job.status for job in self.jobs)
        return ", ".join(f"{counts[status]} {status}" for status in _WORST_FIRST if counts[status])


def grouped(jobs: Iterable[Job]) -> list[Group]:
    found: dict[str, list[Job]] = {}
    for job in jobs:
        found.setdefault(job.group or job.name, []).append(job)
    titles = {job.name: title for title, own in found.items() for job in own}
    return [
        Group(title, own, list(dict.fromkeys(titles[need] for job in own for need in job.needs)))
        for title, own in found.items()
    ]
