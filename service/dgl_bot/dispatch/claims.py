"""Runners claim jobs."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import bindparam, select
from sqlalchemy.orm import joinedload

from dgl_bot.bot import Bot, Change
from dgl_bot.builds import lifecycle
from dgl_bot.dispatch.assignment import assignment_of
from dgl_bot.scheduling import queue
from dgl_bot.scheduling.offers import Offers
from dgl_bot.store import locks
from dgl_bot.store.database import is_alone, lock, retried
from dgl_bot.store.models import Attempt, Job, Pull, Runner, Token
from dgl_runner.protocol import Assignment, Claim

_TRIES = 5
_RUNNER = select(Runner).filter_by(id=bindparam("id"), token_id=bindparam("token"))
_REPEATED = select(Attempt).filter_by(
    status="running", runner_id=bindparam("id"), claim_id=bindparam("claim")
)
_AFRESH = (
    select(Job)
    .filter_by(id=bindparam("id"), status="queued")
    .options(joinedload(Job.build, innerjoin=True))
    .execution_options(populate_existing=True)
)
_FIRST_FREE = (
    select(Job.id, Job.party, select(Pull.number).where(Pull.id == Job.party).scalar_subquery())
    .where(Job.status == "queued", Job.queue == bindparam("queue"))
    .where(Job.party.not_in(bindparam("busy", expanding=True)))
    .order_by(Job.turn, Job.id)
    .limit(1)
    .with_for_update(skip_locked=True, key_share=True, of=Job)
)


class UnknownRunnerError(Exception):
    pass


@retried
def claim(bot: Bot, token: Token, request: Claim) -> Assignment | Runner:
    """Leases the job whose turn it is, of those that this runner can take. Without one, gives the runner."""
    awaited: list[str] = []
    tries = 0
    while True:
        tries += 1
        with bot.change(locks.runner(request.runner_id), *awaited) as change:
            runner = change.session.scalar(_RUNNER, {"id": request.runner_id, "token": token.id})
            if runner is None:
                raise UnknownRunnerError
            runner.seen_at, runner.has_left = change.now, False
            search = _Search(change, runner, request, [])
            if attempt := change.session.scalar(_REPEATED, {"id": runner.id, "claim": request.claim_id}):
                attempt.lease_until = change.now + bot.settings.lease
            elif job := next(search.jobs(), None):
                attempt = lifecycle.lease(change, job, runner, request.claim_id)
            if attempt or not search.busy or tries == _TRIES:
                return assignment_of(bot, attempt) if attempt else runner
        awaited = search.busy[:1]


@dataclass
class _Search:
    change: Change
    runner: Runner
    request: Claim
    busy: list[str]
    """The locks of pull requests passed over. To wait for one with a job's row held would deadlock."""

    def jobs(self) -> Iterator[Job]:
        """Each is locked."""
        session, own_job = self.change.session, self.runner.token.job_id
        if own_job is not None:
            if build_id := session.scalar(select(Job.build_id).filter_by(id=own_job)):
                self.change.lock_build(build_id)
                yield from self._eligible(list(session.scalars(_AFRESH, {"id": own_job})))
            return
        for head in self._eligible(list(queue.heads(session))):
            yield from [head] if is_alone(session) else self._eligible(self._first_free(head))

    def _eligible(self, jobs: list[Job]) -> Iterator[Job]:
        bot = self.change.bot
        offers = Offers(bot.settings, self.change.session, self.change.now)
        return offers.to(self.runner, self.request, (job for job in jobs if job.build.repo in bot.forges))

    def _first_free(self, head: Job) -> list[Job]:
        session = self.change.session
        passed: list[int] = []
        while found := session.execute(_FIRST_FREE, {"queue": head.queue, "busy": passed}).first():
            job_id, party, number = found
            if lock(session, name := locks.pull(head.build.repo, number), wait=False):
                return list(session.scalars(_AFRESH, {"id": job_id}))
            passed.append(party)
            self.busy.append(name)
        if not passed:  # another claim holds the rows, and may yet leave them
            self.busy.append(locks.of_build(head.build))
        return []
