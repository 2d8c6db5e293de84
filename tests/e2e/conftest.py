from contextlib import closing

import pytest

from tests.e2e import project
from tests.support.gitea import GiteaRepository, running_gitea
from tests.support.github import GitHub
from tests.support.processes import Deployment


@pytest.fixture(scope="session")
def gitea():
    with running_gitea() as server:
        yield server


@pytest.fixture
def on_gitea(gitea, tmp_path):
    hub = GiteaRepository(gitea, tmp_path)
    hub.push_to_main(project.files(tmp_path))
    return hub


@pytest.fixture
def on_fake_github(tmp_path):
    with closing(GitHub(tmp_path)) as hub:
        hub.repository.commit("main", project.files(tmp_path))
        yield hub


@pytest.fixture
def deployment(tmp_path):
    with closing(Deployment(tmp_path)) as deployment:
        yield deployment
