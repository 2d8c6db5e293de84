"""A restored service, after the one that it replaces has gone on."""

from contextlib import closing

import pytest

from dgl_bot.store.backup import back_up, restore
from dgl_bot.store.database import Database
from tests.service.kits import new_database
from tests.service.world import ONE_STAGE


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_comment_that_was_unsent_in_the_backup_is_not_posted_again(world, tmp_path):
    pull = world.start(ONE_STAGE).open_pull()
    world.runner.claim().report()
    back_up(world.bot.db, None, backup := tmp_path / "backup")
    assert len(pull.bot_comments()) == 1
    assert world.results() == [(1, "✅ CI test succeeded.")]

    with closing(Database(new_database("sqlite"))) as db:
        restore(db, world.bot.blobs, backup, reuse_blobs=True)
        world.restart(db)
        assert world.replies() == []
