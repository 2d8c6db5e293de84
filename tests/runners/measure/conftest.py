import pytest

from dgl_runner.measure import stats
from tests.runners.measure.project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def two_pairs(monkeypatch):
    """For tests of how suites are run, which need no sharp verdict."""
    monkeypatch.setattr(stats, "CHECKS", (2,))
