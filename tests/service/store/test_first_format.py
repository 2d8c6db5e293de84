"""What the first release stored opens whole, and its runners are told to upgrade.

That release's own code wrote `first_format/`: a data folder, a backup of it, and what REST answered then.
"""

import json
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import select

from dgl_bot.messages import inbox
from dgl_bot.store.backup import restore
from dgl_bot.store.blobs.folder import Folder
from dgl_bot.store.database import Database
from dgl_bot.store.migrations import migrate
from dgl_bot.store.models import Delivery
from dgl_runner import protocol
from tests.service.kits import new_database
from tests.service.world import HARDWARE

STORED = Path(__file__).with_name("first_format")
THEN = json.loads((STORED / "answers.json").read_text(encoding="utf-8"))


def as_far_as(then, now):
    """Without the fields that have been added since."""
    if isinstance(then, dict):
        return {key: as_far_as(value, now[key]) for key, value in then.items()}
    return [as_far_as(*pair) for pair in zip(then, now, strict=True)] if isinstance(then, list) else now


def check_it_is_whole(world, db):
    world.start().restart(db, data_dir="old")
    for path, then in THEN["answers"].items():
        reply = world.http.get(f"/api/v1{path}", headers=THEN["headers"]).raise_for_status()
        now = reply.text if isinstance(then, str) else reply.json()
        if path.endswith("/series"):  # Change points are not stored, and a paired verdict now is one.
            (step,), steady = (series["change_points"] for series in now["items"])
            assert (step["ratio"], steady) == (1.1, [])
            now["items"][0]["change_points"] = []
        assert as_far_as(then, now) == then, path
    assert "twö" in world.http.get(THEN["link"]).text
    with db.read() as session:
        waiting = session.scalars(select(Delivery).filter_by(state="pending").order_by(Delivery.id))
        assert [type(inbox.event_of(row)).__name__ for row in waiting] == ["Commented", "PullChanged"]
    world.restart()


@pytest.mark.parametrize("database", ["sqlite"])
def test_its_data_folder(world):
    with tarfile.open(STORED / "data.tar.xz") as archive:
        archive.extractall(world.folder / "old", filter="data")
    with closing(Database(world.folder / "old/dgl-bot.db")) as db:
        migrate(db)
        check_it_is_whole(world, db)


def test_its_backup(world, database):
    with closing(Database(new_database(database))) as db:
        restore(db, Folder(world.folder / "old/blobs"), STORED / "backup.tar.zst", keep_tokens=True)
        check_it_is_whole(world, db)


def test_its_runner(world):
    hello = {
        "protocol": 1,
        "name": "old",
        "labels": ["cpu"],
        "hardware": HARDWARE,
        "capabilities": ["secrets"],
    }
    reply = world.start().http.post(f"{protocol.ROOT}/hello", json=hello, headers=world.token("runner"))
    assert reply.json()["error"]["message"].endswith("protocol 1 and the service 2; upgrade the runner.")
