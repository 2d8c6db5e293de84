"""Sets apart the measured commits that a force push has taken off the default branch."""

from sqlalchemy import delete, select

from dgl_bot.bot import Bot
from dgl_bot.planning.sources import Sources
from dgl_bot.store import locks
from dgl_bot.store.models import Build, DroppedCommit, HistoryRun

_MOST_RUNS = 5000


def note(bot: Bot, sources: Sources, branch: str) -> None:
    """A commit that is pushed back counts again."""
    newest = select(Build.sha).join(HistoryRun).where(HistoryRun.repo == sources.repo)
    with bot.db.read() as session:
        measured = set(session.scalars(newest.order_by(HistoryRun.id.desc()).limit(_MOST_RUNS)))
        known = set(session.scalars(select(DroppedCommit.sha).filter_by(repo=sources.repo))) & measured
    if not measured or not (tip := sources.mirror.tip(branch)):
        return
    present = sources.mirror.present(measured)
    lines = (f"{sha}\n".encode() for sha in (f"^{tip}", *present))
    dropped = (measured - present) | (
        present & set(sources.mirror.git("rev-list", "--stdin", given=lines).split())
    )
    if dropped != known:
        with bot.change(locks.pull(sources.repo, None)) as change:
            changed = DroppedCommit.sha.in_(dropped ^ known)
            change.session.execute(delete(DroppedCommit).filter_by(repo=sources.repo).where(changed))
            change.session.add_all(DroppedCommit(repo=sources.repo, sha=sha) for sha in dropped - known)
