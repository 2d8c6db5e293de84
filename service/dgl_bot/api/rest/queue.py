"""REST: runners, and the jobs that wait for them."""

from fastapi import APIRouter

from dgl_bot.api.access import Id, TheBot, TheCaller
from dgl_bot.api.rest import schemas
from dgl_bot.api.rest.paging import Page, ThePaging, TheShortPaging, page_of
from dgl_bot.queries import runners
from dgl_bot.store.models import Runner

router = APIRouter(prefix="/api/v1", tags=["runners"])


@router.get("/runners")
def list_runners(bot: TheBot, caller: TheCaller, paging: ThePaging) -> Page[schemas.Runner]:
    """Needs a token. Runners whose own token was revoked are left out."""
    caller.reader()
    repos = caller.repos
    with bot.db.read() as session:
        found = runners.runner_states(bot, session, paging.rows(session, Runner, runners.present_runners()))
        return page_of(found, paging.limit, lambda s: s.runner.id, lambda s: schemas.runner(s, repos))


@router.get("/queue")
def list_queue(
    bot: TheBot, caller: TheCaller, paging: ThePaging, repo: str | None = None
) -> Page[schemas.WaitingJob]:
    """The jobs that have not started, oldest first, each with why it waits."""
    with bot.db.read() as session:
        found = runners.waiting_jobs(bot, session, caller.readable(repo), paging.position, paging.limit + 1)
        return page_of(found, paging.limit, lambda wait: wait.job.id, schemas.waiting_job)


@router.get("/builds/{build_id}/queue")
def list_queue_of_build(
    bot: TheBot, caller: TheCaller, paging: TheShortPaging, build_id: Id
) -> Page[schemas.WaitingJob]:
    """The same for one build."""
    with bot.db.read() as session:
        found = runners.of_build(bot, session, caller.build(session, build_id))
        return paging.page([schemas.waiting_job(wait) for wait in found])
