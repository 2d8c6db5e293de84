"""From a slowdown on the default branch to an issue, and on until it is undone.

Each step may be repeated, so a service that is killed on the way carries on and says nothing twice.
"""

from sqlalchemy import select

from dgl_bot.bot import Bot
from dgl_bot.handlers.slowdowns import by_commits, by_machines, searches, undone
from dgl_bot.planning.sources import Sources
from dgl_bot.store.models import Build, HistoryRun


def on_build_ended(bot: Bot, repo: str, build_id: int) -> None:
    """It is a history run, or a bisection that one has led to."""
    with bot.db.read() as session:
        build = session.get_one(Build, build_id)
        run = session.scalar(select(HistoryRun).filter_by(build_id=build_id))
    sources = Sources(bot, repo)
    if not sources.is_on(build.base_ref, build.sha):
        return
    if run:
        undone.tell(bot, sources, build)
        searches.after_run(bot, sources, build, run.watched)
        by_machines.report(bot, build, run.watched)
    else:
        searches.go_on(bot, sources, build, by_commits.report(bot, sources, build))
