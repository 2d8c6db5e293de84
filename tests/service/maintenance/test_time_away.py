"""Time for which the service was away, or that its clock made up, is not a job's."""

import pytest
from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from dgl_bot.maintenance import sweeper
from dgl_bot.store import locks
from dgl_bot.store.models import Attempt, Runner
from tests.service.kits import hurried
from tests.service.world import REPO

PIPELINE = "timeout: 10m\nstages: [{name: A, run: x, timeout: 5m}, {name: B, run: x, needs: A}]"
SUCCEEDED = "✅ CI test succeeded."


@pytest.mark.parametrize("how", ["restart", "jump", "jump, heard first", "jump, reported first", "jump back"])
def test_an_outage_times_nothing_out(world, how):
    world.start(PIPELINE).open_pull()
    world.background.watch()
    attempt = world.runner.claim()
    world.clock.now += -86400 if how == "jump back" else 86400
    if how == "restart":
        world.restart()
    if how.endswith("first"):
        assert attempt.is_wanted()
    if "reported" in how:
        attempt.report()
    world.background.watch()
    attempt.report()
    attempt = world.runner.claim()
    world.background.watch()
    attempt.report()
    world.github.writes.clear()
    assert world.results() == [(1, SUCCEEDED)]


def test_what_was_put_off_while_the_clock_was_ahead_does_not_wait_for_that_time(world):
    world.start(PIPELINE).open_pull()
    world.clock.now += 86400
    world.background.watch()
    world.github.fail("POST", 502, times=10**6)
    world.runner.finish_all()
    world.clock.now -= 86400
    world.github.faults.clear()
    world.background.watch()
    assert world.results() == [(1, SUCCEEDED)]


def test_the_builds_of_a_removed_repository_end_and_leave_the_metrics(world):
    pull = world.start(PIPELINE, runner_wait="2m").open_pull()
    world.restart(repositories={"acme/other": world.github.settings()})
    world.wait(60)
    assert 'queue_depth{labels="cpu"} 1.0' in world.http.get("/metrics").text
    world.wait(60)
    metrics = world.http.get("/metrics").text
    assert 'queue_depth{labels="cpu"} 0.0' in metrics and "outbox_pending 0.0" in metrics
    world.restart(repositories={REPO: world.github.settings()})
    assert "no longer in the settings" in world.reply()
    assert world.builds(pull)[-1]["reason"] == "removed"


@pytest.mark.parametrize("database", ["postgresql"])
@pytest.mark.parametrize("table", [Runner, Attempt])
def test_the_locks_of_a_frozen_replica_cost_no_lease(world, table):
    world.start(PIPELINE).open_pull()
    attempt = world.runner.claim()
    with world.bot.db.write(locks.ROWS) as frozen, hurried():
        frozen.execute(select(table.id).with_for_update(key_share=True))
        world.clock.now += 121
        if table is Runner:
            assert attempt.is_wanted()
        else:
            with pytest.raises(OperationalError):
                sweeper.sweep(world.bot, world.clock.now)
    sweeper.sweep(world.bot, world.clock.now)
    assert attempt.is_wanted()
