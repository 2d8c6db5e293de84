import asyncio

import pytest
from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from dgl_bot.forges.protocol import PullChanged
from dgl_bot.messages import group_commit, inbox
from dgl_bot.store.models import Delivery
from tests.service.world import REPO


def accept_together(world, ids):
    async def together():
        calls = (group_commit.accept(world.bot, inbox.Arrival(REPO, PullChanged(1), each)) for each in ids)
        return await asyncio.gather(*calls, return_exceptions=True)

    world.expects_failures = True
    return asyncio.run(together())


def stored(world):
    with world.bot.db.read() as session:
        return sorted(session.scalars(select(Delivery.key)))


def test_deliveries_that_come_together_each_count_once(world):
    world.start()
    ids = [f"{number:03}" for number in range(20)] * 2 + [f"{number:03}" for number in range(230)]
    outcomes = accept_together(world, ids)
    new = sorted(each for each, is_new in zip(ids, outcomes, strict=True) if is_new is True)
    assert (new, outcomes.count(False)) == (sorted(set(ids)), 40)
    assert stored(world) == [f"pull:{each}" for each in new]


def test_none_is_acknowledged_if_their_commit_fails(world):
    world.start()
    put_all = inbox.put_all

    def fail_afterwards(change, arrivals):
        put_all(change, arrivals)
        raise OperationalError("COMMIT", None, OSError("the disk is full"))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inbox, "put_all", fail_afterwards)
        assert [type(each) for each in accept_together(world, "abc")] == [OperationalError] * 3
    assert stored(world) == []
    assert accept_together(world, "abc") == [True] * 3
