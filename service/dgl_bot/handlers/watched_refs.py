"""The branches and tags that are built beside the default branch, whose own pipeline file names them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import structlog
from sqlalchemy import select

from dgl_bot.bot import Bot
from dgl_bot.config.globs import has_ref
from dgl_bot.forges.protocol import QUEUE_PREFIX, Pushed
from dgl_bot.messages import inbox
from dgl_bot.planning.errors import UnbuildableError
from dgl_bot.planning.sources import Sources
from dgl_bot.store import locks
from dgl_bot.store.models import Repository

MAX_TAGS_AT_ONCE = 20
"""More in one poll are an import, and no release."""
_Patterns = Mapping[str, Sequence[str]]
"""Those of `heads`, and those of `tags`."""

log = structlog.get_logger()


def _matches(patterns: _Patterns, ref: str) -> bool:
    kind, _, name = ref.partition("/")
    return has_ref(patterns.get(kind, ()), name) and not ref.startswith(f"heads/{QUEUE_PREFIX}/")


def _patterns(bot: Bot, repo: str) -> _Patterns:
    with bot.db.read() as session:
        return session.scalars(select(Repository).filter_by(repo=repo)).one().ref_patterns


def _matching(sources: Sources, patterns: _Patterns) -> dict[str, str]:
    found = {f"heads/{name}": sha for name, sha in sources.mirror.branches().items()}
    found |= {f"tags/{name}": sha for name, sha in sources.mirror.tags().items()}
    found.pop(f"heads/{sources.info.default_branch}", None)
    return {ref: sha for ref, sha in found.items() if _matches(patterns, ref)}


def is_watched(bot: Bot, repo: str, event: Pushed) -> bool:
    return _matches(_patterns(bot, repo), f"{'tags' if event.is_tag else 'heads'}/{event.branch}")


def read_patterns(bot: Bot, sources: Sources, default_branch: str) -> None:
    """What a new pattern matches counts as seen: adding `tags` must not release every old version again."""
    with suppress(UnbuildableError):  # The earlier ones hold.
        pipeline = sources.pipeline(sources.tip(default_branch))
        patterns = {kind: own for kind, own in (("heads", pipeline.branches), ("tags", pipeline.tags)) if own}
        if patterns != _patterns(bot, sources.repo):
            present = _matching(sources, patterns)
            with bot.change(locks.pull(sources.repo, None)) as change:
                row = change.session.scalars(select(Repository).filter_by(repo=sources.repo)).one()
                fresh = {ref: sha for ref, sha in present.items() if not _matches(row.ref_patterns, ref)}
                row.ref_patterns, row.seen_refs = patterns, row.seen_refs | fresh


def poll(bot: Bot, repo: str) -> None:
    """One fetch lists them all."""
    if not (patterns := _patterns(bot, repo)):
        return
    present = _matching(Sources(bot, repo), patterns)
    with bot.db.read() as session:
        if present == session.scalar(select(Repository.seen_refs).filter_by(repo=repo)):
            return
    with bot.change(locks.pull(repo, None)) as change:
        row = change.session.scalars(select(Repository).filter_by(repo=repo)).one()
        if row.ref_patterns != patterns:
            return
        moved = {ref: sha for ref, sha in present.items() if row.seen_refs.get(ref) != sha}
        row.seen_refs = present
        if len(tags := [ref for ref in moved if ref.startswith("tags/")]) > MAX_TAGS_AT_ONCE:
            log.warning("too many tags came at once to build them", repo=repo, count=len(tags))
            moved = {ref: sha for ref, sha in moved.items() if ref.startswith("heads/")}
        for ref, sha in moved.items():
            kind, _, name = ref.partition("/")
            inbox.put(change, repo, Pushed(name, sha, is_default=False, is_tag=kind == "tags"))
