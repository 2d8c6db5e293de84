import pytest

from tests.service.world import World


@pytest.fixture
def world(tmp_path):
    """Not yet started. It fails a test that leaves a comment of the bot's unread."""
    world = World(tmp_path)
    yield world
    world.close()
