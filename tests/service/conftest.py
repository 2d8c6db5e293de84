import gc

import pytest

from dgl_bot.forges import github
from dgl_bot.forges.account import Ration
from tests.service import kits
from tests.service.world import World


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """The kind. A test that is for one alone says `@pytest.mark.parametrize("database", [...])`."""
    return request.param


@pytest.fixture
def world(tmp_path, database):
    """Not yet started. It fails a test that leaves a comment of the bot's unread."""
    world = World(tmp_path, database)
    yield world
    world.close()


@pytest.fixture(autouse=True)
def _writes_by_the_minute(request, monkeypatch):
    """A world's clock stands still, so at a write a second most tests would have to wait for replies."""
    if "paced" not in request.fixturenames:
        by_the_minute = [Ration(78, 60), Ration(64, 60, of_statuses=True), github.RATIONS[-1]]
        monkeypatch.setattr(github, "RATIONS", by_the_minute)


@pytest.fixture
def paced():
    """Writes to GitHub go at their real pace."""


@pytest.fixture(autouse=True, scope="session")
def _kits():
    # Imported modules are most of the heap, and each full collection would walk them again.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    with kits.until_the_end:
        yield


_CLOSE_TO_SQL = {"dispatch", "maintenance", "messages", "scheduling", "store"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Every test runs on both databases, but on PostgreSQL most are `thorough`.

    Not so the first case of each test of code that is close to SQL, and elsewhere the first of each file.
    """
    seen = set()
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if parameters.get("database") == "postgresql":
            kind = item.function if item.path.parent.name in _CLOSE_TO_SQL else item.path
            if kind in seen:
                item.add_marker(pytest.mark.thorough)
            seen.add(kind)
