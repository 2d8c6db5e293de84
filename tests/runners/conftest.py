import contextlib

import pytest

from tests.runners.fake_service import FakeService
from tests.runners.rig import Repository, RunnerProcess


@contextlib.contextmanager
def _rig(folder):
    service = FakeService(Repository(folder / "repository"))
    runners = []

    def start(*options, work_dir=folder / "work dir", url=service.url, **more):
        runners.append(RunnerProcess(url, work_dir, folder / f"console-{len(runners)}", *options, **more))
        return runners[-1]

    try:
        yield service, start
    finally:
        for runner in runners:
            runner.kill()
            print(runner.said)
        service.close()
    assert not any("Traceback" in runner.said for runner in runners)


@pytest.fixture
def _own_rig(tmp_path):
    with _rig(tmp_path) as rig:
        yield rig


@pytest.fixture
def silent_service(_own_rig):
    """Has an address, but does not listen yet."""
    return _own_rig[0]


@pytest.fixture
def service(silent_service):
    silent_service.listen()
    return silent_service


@pytest.fixture
def start_runner(_own_rig):
    return _own_rig[1]


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    """Starts a service with one runner, as its `runner`, that takes the jobs of a whole file of tests."""
    with contextlib.ExitStack() as rigs:

        def serve(*options, **more):
            service, start = rigs.enter_context(_rig(tmp_path_factory.mktemp("served")))
            service.listen()
            service.runner = start(*options, **more)
            return service

        yield serve


@pytest.fixture(scope="module")
def served(serve):
    return serve("--pass-env", "PASSED", variables={"PASSED": "yes", "PRIVATE": "no"})
