"""Answering the commands of a comment."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select

from dgl_bot.bot import Bot, Change
from dgl_bot.builds import announcements, lifecycle
from dgl_bot.commands.model import Bisect, Cancel, Ci, Help, Invalid, Retry, Run, Status
from dgl_bot.commands.parser import Parsed, parse
from dgl_bot.forges.protocol import Commented
from dgl_bot.handlers import permissions, pulls, start_build
from dgl_bot.handlers.permissions import Rank
from dgl_bot.messages import outbox
from dgl_bot.planning import ci
from dgl_bot.planning.errors import DeclinedError, UnbuildableError
from dgl_bot.planning.sources import Sources
from dgl_bot.reports import causes, greeting, replies, usage
from dgl_bot.scheduling import queue
from dgl_bot.store import locks
from dgl_bot.store.models import Build, HandledCommand, Pull

_HOURLY_FOR_DEVELOPERS, _HOURLY_FOR_OTHERS = 200, 10
_BUILDS_IN_STATUS = 10

Effect = Callable[[Change, Pull], None]


@dataclass(frozen=True)
class _Asked(start_build.Request):
    """A handler may call the forge and git. It returns its effect, which runs in one transaction."""

    comment_id: int
    rank: Rank
    told_unauthorized: bool

    @property
    def name(self) -> str:
        return self.bot.settings.name


def on_comment(bot: Bot, repo: str, comment: Commented) -> None:
    commands = [] if outbox.is_own(comment.body) else parse(comment.body, bot.settings.name)
    now = pulls.ask_forge(bot, repo, comment.number) if commands else None
    if now is None:
        return
    with bot.change(locks.pull(repo, now.number)) as change:
        pull = pulls.record_in_passing(change, repo, now)
        done = select(HandledCommand.position).filter_by(pull_id=pull.id, comment_id=comment.comment_id)
        handled = set(change.session.scalars(done))
    asked = _Asked(
        bot=bot,
        repo=repo,
        now=now,
        pull_id=pull.id,
        author=comment.author,
        written_at=comment.written_at,
        comment_id=comment.comment_id,
        rank=permissions.rank(bot, repo, comment.author),
        told_unauthorized=pull.told_unauthorized,
    )
    for position, command in enumerate(commands):
        if position not in handled:
            _handle(asked, position, command)


def _handle(asked: _Asked, position: int, command: Parsed) -> None:
    author, comment_id = asked.author.lower(), asked.comment_id
    limit = _HOURLY_FOR_DEVELOPERS if asked.rank >= Rank.DEVELOPER else _HOURLY_FOR_OTHERS
    recent = (
        select(func.count(HandledCommand.id)).filter_by(author=author).join(Pull).filter_by(repo=asked.repo)
    )
    with asked.bot.db.read() as session:
        used = session.scalars(recent.where(HandledCommand.handled_at > asked.bot.clock() - 3600)).one()
    effect = (
        _decide(asked, command) if used < limit else _say(replies.too_many(limit)) if used == limit else None
    )
    with asked.bot.change(asked.lock) as change:
        pull = change.session.get_one(Pull, asked.pull_id)
        change.session.add(
            HandledCommand(
                pull_id=pull.id,
                comment_id=comment_id,
                position=position,
                author=author,
                handled_at=change.now,
            )
        )
        if effect:
            if position == 0:
                outbox.reaction(change, asked.repo, comment_id)
            effect(change, pull)


def _decide(asked: _Asked, command: Parsed) -> Effect:
    if isinstance(command, Invalid):
        return _say(usage.invalid(command, asked.name))
    needed, handler = _HANDLERS[type(command)]
    if needed > Rank.ANYONE and asked.rank < needed:
        if asked.rank == Rank.UNKNOWN:
            return _say(replies.PERMISSION_UNKNOWN)
        if asked.rank == Rank.ANYONE and isinstance(command, Ci) and not asked.told_unauthorized:
            return pulls.tell_unauthorized
        return _say(replies.not_allowed(command.verb, needed == Rank.ADMIN))
    try:
        return handler(asked, command)
    except DeclinedError as declined:
        return _say(str(declined))


def _say(body: str) -> Effect:
    return lambda change, pull: announcements.say(change, pull, body)


def _start(asked: _Asked, command: start_build.Starting) -> Effect:
    return start_build.plan(asked, command, command.sha if isinstance(command, Ci) else None).start


def _cancel(asked: _Asked, command: Cancel) -> Effect:
    if asked.rank < Rank.DEVELOPER and asked.author.lower() != asked.now.author.lower():
        raise DeclinedError(replies.CANCEL_NOT_ALLOWED)

    def effect(change: Change, pull: Pull) -> None:
        unfinished = lifecycle.unfinished_builds(change, pull)
        chosen = [build for build in unfinished if command.build in (None, build.number)]
        for build in chosen:
            lifecycle.finish(change, build, "cancelled", "command", causes.cancelled_by(asked.author))
        if not chosen:
            announcements.say(
                change, pull, replies.nothing_to_cancel(command.build, [b.number for b in unfinished])
            )

    return effect


def _status(asked: _Asked, _: Status) -> Effect:
    def effect(change: Change, pull: Pull) -> None:
        newest = select(Build).filter_by(pull_id=pull.id).order_by(Build.id.desc()).limit(_BUILDS_IN_STATUS)
        builds = change.session.scalars(newest).all()
        places = queue.places(change.session)
        announcements.say(change, pull, replies.status(builds, places, change.bot.links))

    return effect


def _help(asked: _Asked, _: Help) -> Effect:
    sources, offer = Sources(asked.bot, asked.repo), asked.offer()
    pipeline = None
    if permissions.is_trusted(asked.bot, asked.repo, asked.now) and asked.now.is_open:
        pipeline = ci.plan_pull(sources, asked.now, trusted=True)[1]
    with suppress(UnbuildableError):
        pipeline = pipeline or sources.pipeline(sources.tip(asked.now.base_ref))
    return _say(greeting.help_text(asked.name, offer.instances, offer.labels, pipeline))


# For each command: who may give it, and its handler.
_HANDLERS: dict[type, tuple[Rank, Callable[[_Asked, Any], Effect]]] = {
    Ci: (Rank.DEVELOPER, _start),
    Run: (Rank.ADMIN, _start),
    Bisect: (Rank.ADMIN, _start),
    Retry: (Rank.DEVELOPER, _start),
    Cancel: (Rank.ANYONE, _cancel),
    Status: (Rank.ANYONE, _status),
    Help: (Rank.ANYONE, _help),
}
