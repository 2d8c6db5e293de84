"""A visit makes a site match the table: it stops what has no row, and launches what has no machine.

Two replicas may visit one site at once, and either may die at any point, so each step can be repeated.
"""

from collections import Counter
from collections.abc import Sequence
from math import ceil

import structlog

from dgl_bot.addresses import is_loopback
from dgl_bot.bot import Bot
from dgl_bot.fleet import machines, sites
from dgl_bot.fleet.engine import Engine, EngineError, Order, Sighting
from dgl_bot.reports import machines as words
from dgl_bot.store.models import Machine, Site

LAUNCH_PAUSE = 30
"""Between tries at one launch. It also keeps other replicas off a launch that is under way."""
_BACKSTOP = 120
"""A machine's own timer runs this much longer than the service's, which can say why it ends."""
_PATIENCE = 300
"""For how long a runner that has no job yet waits for the service, before its machine ends itself."""

log = structlog.get_logger()


def visit(bot: Bot, site: Site, engine: Engine) -> bool:
    """Returns whether anything of ours is still there. Raises `EngineError`."""
    # Only a machine that was launched before the survey can be missing from it.
    settled = bot.clock() - engine.listing_lag
    expected = {one.name for one in live_at(bot, site) if one.launched_at and one.launched_at <= settled}
    sightings = engine.survey()
    # Read after the survey: a row precedes its machine, so one that was seen and has none is an orphan.
    live = live_at(bot, site)
    names = {machine.name for machine in live}
    stuck = _stop(engine, [seen for seen in sightings if seen.name not in names])
    taken = Counter(seen.instance_name for seen in stuck)
    taken.update(machine.instance for machine in live if machine.launched_at)
    # Should there be twins, the one that is not over counts.
    by_name = {seen.name: seen for seen in sorted(sightings, key=lambda seen: not seen.over)}
    for machine in live:
        if machine.launched_at and (machine.name in by_name or machine.name in expected):
            with machines.on_its_own(machine):
                _observe(bot, machine, by_name.get(machine.name))
    for machine in live:
        instance = bot.settings.instances.get(machine.instance)
        if machine.launched_at or not instance or sites.address_of(instance) != site.address:
            continue
        with machines.on_its_own(machine):
            if not instance.service_url and is_loopback(bot.links.public_url):
                report(bot, machine, EngineError(words.out_of_reach(bot.links.public_url), permanent=True))
            elif taken[machine.instance] < instance.max_machines:
                taken[machine.instance] += _launch(bot, engine, machine)
            elif any(seen.instance_name == machine.instance for seen in stuck):
                report(bot, machine, EngineError(words.EARLIER_ONES_REMAIN))
    return bool(live) or any(seen.handle for seen in sightings)


def live_at(bot: Bot, site: Site) -> Sequence[Machine]:
    with bot.db.read() as session:
        return session.scalars(machines.LIVE.filter_by(site_id=site.id)).all()


def report(bot: Bot, seen: Machine, error: EngineError) -> None:
    """What kept a machine from being launched."""
    if error.permanent or seen.trouble != str(error):
        with machines.changing(bot, seen) as (change, machine):
            if machine.launched_at:
                return
            if error.permanent:
                machines.refuse(change, machine, str(error))
            else:
                machines.note_trouble(change, machine, str(error))


def _stop(engine: Engine, unwanted: list[Sighting]) -> list[Sighting]:
    """Returns those that would not be stopped."""
    stuck = []
    for seen in unwanted:
        if seen.handle:
            try:
                engine.stop(seen.handle)
                log.info("machine stopped", machine=seen.name, handle=seen.handle)
            except EngineError as error:
                log.error("a machine cannot be stopped", machine=seen.name, error=str(error))
                stuck.append(seen)
    return stuck


def _observe(bot: Bot, known: Machine, seen: Sighting | None) -> None:
    if seen and seen.out_of_memory:
        with machines.changing(bot, known) as (change, machine):
            machines.run_out_of_memory(change, machine)
    elif seen is None or seen.over:
        cause, last_words = (seen.trouble, seen.last_words) if seen else (None, "")
        with machines.changing(bot, known) as (change, machine):
            machines.vanish(change, machine, cause or words.DISAPPEARED, last_words)
    elif seen.trouble != known.trouble:
        with machines.changing(bot, known) as (change, machine):
            if machine.ended_at is None:
                machines.note_trouble(change, machine, seen.trouble)


def _launch(bot: Bot, engine: Engine, known: Machine) -> bool:
    """Returns whether it may be running now."""
    if known.not_before > bot.clock():
        return True
    with machines.changing(bot, known) as (change, machine):
        is_wanted = machine.ended_at is None and (machine.job.status == "queued" or machine.attempt)
        if not is_wanted or machine.launched_at or machine.not_before > change.now:
            return bool(is_wanted)
        machine.not_before = change.now + LAUNCH_PAUSE
        order = _order(bot, machine)
    try:
        engine.launch(order)
    except EngineError as error:
        log.warning("a machine cannot be launched", machine=order.name, error=str(error.__cause__ or error))
        report(bot, known, error)
        return not error.permanent
    log.info("machine launched", machine=order.name, subject=order.subject)
    with machines.changing(bot, known) as (change, machine):
        machine.launched_at = machine.launched_at or change.now
        machines.note_trouble(change, machine, None)
    return True


def _order(bot: Bot, machine: Machine) -> Order:
    return Order(
        name=machine.name,
        instance_name=machine.instance,
        instance=bot.settings.instances[machine.instance],
        token=bot.links.machine_token(machine.name),
        service_url=machines.service_url(bot, machine.instance),
        lifetime=ceil(machine.lifetime) + _BACKSTOP,
        patience=_PATIENCE,
        subject=words.subject(machine.job),
        trusted=machine.job.build.trusted,
    )
