"""Without a sandbox, a runner does not start where its jobs could read a service's files."""

import subprocess
import sys

import psutil
import pytest

from dgl_runner.machine import nearby_service
from tests.runners.fake_service import until

NO_PROCESSES = "import psutil; psutil.process_iter = list"
"""Other tests' services run on this machine."""


@pytest.mark.parametrize(
    ("file", "sandbox", "starts"),
    [("dgl-bot-server.yml", "auto", False), ("dgl-bot-server.yml", "off", True), (".env", "auto", True)],
)
def test_it_takes_sandbox_off_to_start_beside_a_service(
    service, start_runner, tmp_path, file, sandbox, starts
):
    (tmp_path / file).touch()
    prelude = f"{NO_PROCESSES}; from dgl_runner.machine import nearby_service as n; n._USUAL_FOLDERS = ()"
    runner = start_runner(f"--sandbox={sandbox}", variables={"PATH": str(tmp_path)}, prelude=prelude)
    until(lambda: service.hellos or runner.process.poll())
    assert bool(service.hellos) == starts
    assert (f"could read a service's settings or data: {tmp_path / file}." in runner.said) != starts
    assert ("pass --sandbox off" in runner.said) != starts


@pytest.fixture
def machine(tmp_path, monkeypatch):
    for name in ("home", "here"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setattr(psutil, "process_iter", list)
    own = [folder for folder in nearby_service._USUAL_FOLDERS if not folder.startswith("/")]
    monkeypatch.setattr(nearby_service, "_USUAL_FOLDERS", own)
    assert nearby_service.find([]) is None
    return tmp_path


@pytest.mark.parametrize("data", ["here", "here/data", "home/.local/share/dgl-bot/lab-tool"])
def test_data_is_found_in_its_usual_places(machine, data):
    (machine / data).mkdir(parents=True, exist_ok=True)
    (machine / data / "dgl-bot.db").touch()
    assert nearby_service.find([]) == str(machine / data)


@pytest.mark.parametrize("name", ["DGL_BOT_CONFIG", "DGL_BOT_DATA_DIR", "DGL_BOT_DATABASE_URL"])
def test_the_services_variables_are_a_sign(machine, monkeypatch, name):
    monkeypatch.setenv(name, str(machine))
    assert nearby_service.find([]) in (str(machine), f"the variable {name}")


@pytest.mark.parametrize(
    ("words", "is_found"),
    [("/opt/bin/dgl-bot serve --port 1", True), ("dgl_bot serve", True), ("dgl-bot watch serve", False)],
)
def test_a_running_service_is_found_wherever_its_files_are(machine, monkeypatch, words, is_found):
    command = [sys.executable, "-c", "print(flush=True); input()", *words.split()]
    with subprocess.Popen(command, stdin=-1, stdout=-1, cwd=machine) as process:
        process.stdout.readline()
        monkeypatch.setattr(psutil, "process_iter", lambda: [psutil.Process(process.pid)])
        found = nearby_service.find([])
        process.communicate(b"\n")
    assert found == (f"the service that runs in {machine}, as process {process.pid}" if is_found else None)
