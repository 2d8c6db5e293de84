"""Which of the jobs that a runner can take it is offered, and in what order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from dgl_bot.config.settings import Settings
from dgl_bot.scheduling import capacity
from dgl_bot.scheduling.eligibility import can_take, gpus_of, wants_gpu
from dgl_bot.store.models import MAX_ATTEMPTS, Attempt, Job, Runner
from dgl_runner.protocol import Claim

_LEFT_TO_OTHERS = 30
"""For so many seconds a runner does not get a job back that it has lost, if another could take it."""
_LEAST_TURN_OF_STAGES = 600
_LOSSES_UNTIL_REST, _FIRST_REST, _LONGEST_REST = 3, 60, 600
_REMEMBERED = 50


def losses_in_a_row(session: Session, runner: Runner) -> list[Attempt]:
    """Of different jobs. Those that one restart took together count once."""
    own = select(Attempt).filter_by(runner_id=runner.id).where(Attempt.status.in_(("lost", "reported")))
    losses: list[Attempt] = []
    for attempt in session.scalars(own.order_by(Attempt.id.desc()).limit(_REMEMBERED)):
        if not attempt.was_lost:
            break
        is_apart = not losses or (attempt.finished_at or 0) <= losses[-1].started_at
        if is_apart and all(attempt.job_id != loss.job_id for loss in losses):
            losses.append(attempt)
    return losses


def rest_after(losses: Sequence[Attempt]) -> float:
    """A broken runner is the quickest to ask for more, and would use up the attempts of the whole queue."""
    beyond = len(losses) - _LOSSES_UNTIL_REST
    return min(_LONGEST_REST, _FIRST_REST << beyond) if beyond >= 0 else 0


def is_resting(runner: Runner, now: float) -> bool:
    return 0 < (runner.resting_until or 0) - now <= _LONGEST_REST


@dataclass
class Offers:
    settings: Settings
    session: Session
    now: float

    def to(self, runner: Runner, claim: Claim, jobs: Iterable[Job]) -> Iterator[Job]:
        """Of the first `jobs` of their queues."""
        if is_resting(runner, self.now):
            return
        possible = [job for job in jobs if can_take(runner, job, self.settings)]
        free, is_saving = gpus_of(runner) - claim.gpus_held, False
        for job in self._stages_first(runner, [j for j in possible if not self.is_left_to_others(runner, j)]):
            if claim.busy and job.is_comparison:
                if self.runner_to_clear(job) in (None, runner.id):
                    return
            elif job.gpus > free and claim.gpus_held:
                # Jobs that take one at a time would never leave it enough.
                is_saving |= self.runner_to_clear(job) == runner.id
            elif not (wants_gpu(job) and (is_saving or (claim.gpus_taken and not job.gpus))):
                yield job

    def runner_to_clear(self, comparison: Job) -> int | None:
        """It needs a whole runner, and none would fall idle if younger jobs kept coming. One is enough."""
        able = (r.id for r in self._able(comparison) if not self.is_left_to_others(r, comparison))
        return min(able, key=lambda runner_id: (self._loads.get(runner_id, 0), runner_id), default=None)

    def is_left_to_others(self, runner: Runner, job: Job) -> bool:
        """The last attempt always is."""
        losers = {attempt.runner_id for attempt in job.attempts} if job.started_at else set()
        if runner.id not in losers:
            return False
        is_soon = 0 <= self.now - (job.queued_at or 0) < _LEFT_TO_OTHERS
        is_last = len(job.attempts) >= MAX_ATTEMPTS - 1
        return (is_soon or is_last) and any(other.id not in losers for other in self._able(job))

    def _stages_first(self, runner: Runner, jobs: Sequence[Job]) -> Sequence[Job]:
        """Turns count jobs. So after a comparison, the builds that waited for it get as long as it took."""
        if len({job.is_comparison for job in jobs}) < 2 or runner.last_comparison_id is None:
            return jobs
        last = self.session.get_one(Attempt, runner.last_comparison_id)
        ended = last.finished_at or self.now
        if self.now - ended > max(_LEAST_TURN_OF_STAGES, ended - last.started_at):
            return jobs
        return sorted(jobs, key=lambda job: job.is_comparison or job.build.created_at > ended)

    def _able(self, job: Job) -> Iterator[Runner]:
        return (runner for runner in self._present if can_take(runner, job, self.settings))

    @cached_property
    def _present(self) -> list[Runner]:
        return [r for r in capacity.online_runners(self.session, self.now) if not is_resting(r, self.now)]

    @cached_property
    def _loads(self) -> dict[int, int]:
        running = select(Attempt.runner_id, func.count()).filter_by(status="running")
        return dict(self.session.execute(running.group_by(Attempt.runner_id)).all())
