"""Answering the commands of a comment."""

from sqlalchemy import func, select

from dgl_bot.bot import Bot
from dgl_bot.commands.model import Invalid, Parsed
from dgl_bot.forges.protocol import Commented
from dgl_bot.handlers import permissions, sightings
from dgl_bot.handlers.permissions import Rank
from dgl_bot.handlers.verbs import VERBS, explain, parse
from dgl_bot.handlers.verbs.asked import Asked
from dgl_bot.handlers.verbs.record import Effect, Verb, Who, say
from dgl_bot.messages import inbox, outbox
from dgl_bot.messages.worker import NotItsTurnError
from dgl_bot.planning.errors import DeclinedError
from dgl_bot.reports import replies
from dgl_bot.store import locks
from dgl_bot.store.models import Delivery, HandledCommand, Pull

_HOURLY_FOR_DEVELOPERS, _HOURLY_FOR_OTHERS = 200, 10


def on_comment(bot: Bot, delivery: Delivery, comment: Commented, may_lag: bool) -> None:
    repo, commands = (
        delivery.repo,
        [] if outbox.is_own(comment.body) else parse(comment.body, bot.settings.name),
    )
    if any(not isinstance(each, Invalid) and not VERBS[each.verb].may_pass for each in commands):
        with bot.db.read() as session:
            if inbox.is_behind(session, delivery):
                raise NotItsTurnError
    if not commands or (seen := sightings.sighting(bot, repo, comment.number, may_lag)) is None:
        return
    now = seen.now
    with bot.change(locks.pull(repo, now.number)) as change:
        pull = seen.record_in_passing(change)
        done = select(HandledCommand.position).filter_by(pull_id=pull.id, comment_id=comment.comment_id)
        handled = set(change.session.scalars(done))
    asked = Asked(
        bot=bot,
        repo=repo,
        now=now,
        pull_id=pull.id,
        author=comment.author,
        written_at=comment.written_at,
        comment_id=comment.comment_id,
        rank=permissions.rank(bot, repo, comment.author),
        told_unauthorized=pull.told_unauthorized,
        verbs=VERBS.values(),
    )
    for position, command in enumerate(commands):
        if position not in handled:
            _handle(asked, position, command)


def _handle(asked: Asked, position: int, command: Parsed) -> None:
    author, comment_id = asked.author.lower(), asked.comment_id
    limit = _HOURLY_FOR_DEVELOPERS if asked.rank >= Rank.DEVELOPER else _HOURLY_FOR_OTHERS
    recent = (
        select(func.count(HandledCommand.id)).filter_by(author=author).join(Pull).filter_by(repo=asked.repo)
    )
    with asked.bot.db.read() as session:
        used = session.scalars(recent.where(HandledCommand.handled_at > asked.bot.clock() - 3600)).one()
    effect = (
        _decide(asked, command) if used < limit else say(replies.too_many(limit)) if used == limit else None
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


def _decide(asked: Asked, command: Parsed) -> Effect:
    if isinstance(command, Invalid):
        return say(explain(command, asked.name))
    verb = VERBS[command.verb]
    try:
        return _refusal(asked, verb) or verb.handle(asked, command)
    except DeclinedError as declined:
        return say(str(declined))


def _refusal(asked: Asked, verb: Verb) -> Effect | None:
    """None if the comment's author may give the command."""
    if verb.who == Who.ANYONE or asked.rank >= (Rank.ADMIN if verb.who == Who.ADMINS else Rank.DEVELOPER):
        return None
    if verb.who == Who.DEVELOPERS_AND_AUTHOR:
        is_author = asked.author.lower() == asked.now.author.lower()
        return None if is_author else say(replies.only_developers_and_author(verb.syntax.verb))
    if asked.rank == Rank.UNKNOWN:
        return say(replies.PERMISSION_UNKNOWN)
    return verb.refuse(asked) or say(replies.not_allowed(verb.syntax.verb, verb.who == Who.ADMINS))
