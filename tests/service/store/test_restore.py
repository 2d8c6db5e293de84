"""A restored service, after the one that it replaces has gone on."""

from contextlib import closing

import pytest
from sqlalchemy import select

from dgl_bot.store.backup import back_up, restore
from dgl_bot.store.blobs.folder import Folder
from dgl_bot.store.database import Database
from dgl_bot.store.models import Site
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
        restore(db, world.bot.blobs, backup, reuse_blobs=True, keep_tokens=True)
        world.restart(db)
        assert world.replies() == []


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize("replaces", [False, True])
def test_no_token_or_link_is_revived_and_a_drill_owns_no_machine(world, tmp_path, replaces):
    world.start(ONE_STAGE).built_pull()
    link = world.bot.links.api(1, "log")
    with world.bot.db.write() as session:
        session.add(Site(address="a site", owner="production", due_at=0))
    back_up(world.bot.db, None, backup := tmp_path / "backup")
    assert world.http.get(link).is_success

    with closing(Database(new_database("sqlite"))) as db:
        restore(db, Folder(tmp_path / "empty"), backup, reuse_blobs=replaces)
        world.restart(db)
        assert world.http.get("/api/v1/builds", headers=world.reader).status_code == 401
        assert world.http.get(link).status_code == 401
        assert world.http.get("/api/v1/builds", headers=world.token("read")).json()["items"]
        with db.read() as session:
            assert (session.scalar(select(Site.owner)) == "production") == replaces
