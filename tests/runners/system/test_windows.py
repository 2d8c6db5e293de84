"""The runner under Windows Python. That is Wine's Windows: none of this has run on a real one."""

import re
import subprocess
import time
from contextlib import closing

import httpx
import pytest
import yaml

from dgl_bot.git import git
from dgl_bot.tools.demo.project import BRANCH, Project
from dgl_runner.protocol import Cache
from tests.e2e.project import Reader
from tests.runners.fake_service import TOKEN, FakeService
from tests.runners.rig import Repository, Sleepers
from tests.runners.wine import WindowsRunner, windows_path, wine_python
from tests.service.world import status_of
from tests.support.github import GitHub
from tests.support.prerequisites import eventually
from tests.support.processes import Deployment

pytestmark = pytest.mark.slow

# Leaves an orphan, detached from every console, that holds the log's pipe and a file of the workspace.
FAMILY = """
import subprocess, sys
stay = "import sys, time; held = open('held', 'w'); print('holding'); time.sleep(600)"
apart = subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP
subprocess.Popen([sys.executable, "-c", stay, sys.argv[1]], creationflags=apart, stdout=sys.stdout)
"""
PIPELINE = """
stages:
  - name: Win64
    runs_on: win64
    run:
      - if exist hold python family.py {tag}
      - if exist hold python -c "import time; time.sleep(600)" {tag}
      - python -m pytest -q test_system.py --junitxml=reports\\unit.xml
    junit: reports/*.xml
"""
TESTS = """
import os, sys

def test_on_windows():
    assert sys.platform == "win32" and os.path.exists("not-exported")

def test_failing():
    assert "é" == "✓"
"""


def api(deployment, token, path):
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.get(f"{deployment.url}/api/v1{path}", headers=headers).raise_for_status()


def test_a_job_from_the_real_service_streams_is_overrun_and_reports_junit(tmp_path):
    wine_python()
    sleepers = Sleepers()
    files = {".dgl-bot.yml": PIPELINE.format(tag=sleepers.tag), "family.py": FAMILY, "test_system.py": TESTS}
    files |= {".gitattributes": "not-exported export-ignore\n", "not-exported": ""}
    with closing(GitHub(tmp_path)) as hub, closing(Deployment(tmp_path)) as deployment:
        hub.repository.commit("main", files)
        deployment.configure(repositories={hub.name: hub.settings()})
        token, reader = deployment.token("--role", "runner"), deployment.token("--role", "read")
        with closing(WindowsRunner(deployment.url, token, tmp_path)) as runner:
            deployment.serve()
            runner.wait_until_connected()
            (listed,) = api(deployment, reader, "/runners").json()["items"]
            assert (listed["labels"], listed["hardware"]["os"][:7]) == (["win64"], "Windows")
            hub.send_webhooks_to(deployment.url)
            pull = hub.open_pull({"hold": ""})
            thread = Reader(pull)
            assert thread.next().startswith("To trigger regression tests:")

            def build(number):
                return api(
                    deployment, reader, f"/repos/{hub.name}/pulls/{pull.number}/builds/{number}"
                ).json()

            def log(number):
                return api(deployment, reader, f"/builds/{build(number)['id']}/log").text

            eventually(lambda: "holding\n" in log(1), lambda: log(1))
            sleepers.wait_for(2)
            pull.push({"hold": None})
            assert status_of(thread.next()) == (1, "⚪️ CI test cancelled due to overrun.")
            sleepers.wait_for(0)
            assert status_of(thread.next()) == (2, "❌ CI test failed in Stage [Win64].")
            assert build(2)["stages"][0]["tests"] == {"total": 2, "failures": 1, "errors": 0, "skipped": 0}
            assert "assert 'é' == '✓'\n" in log(2)
            assert "\r" not in log(2)


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    wine_python()
    folder = tmp_path_factory.mktemp("windows")
    with closing(FakeService(Repository(folder / "repository"))) as service:
        service.repository.commit({"family.py": FAMILY})
        service.listen()
        with closing(WindowsRunner(service.url, TOKEN, folder)) as service.runner:
            service.runner.wait_until_connected()
            yield service


def leftovers(windows):
    return list(windows.runner.work_dir.glob("dgl-job-*"))


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("exit 300", "exited with 300"),
        ("rem first\nno-such-program", "exited with 9009"),
        ('python -c "import os; os._exit(-1073741819)"', "exited with 0xC0000005 (an access violation)"),
    ],
)
def test_exit_codes(windows, command, ending):
    result = windows.stage(command, "echo unreachable").wait()
    assert (result.outcome, result.message.endswith(ending)) == ("failed", True), result.message


def test_variables_code_pages_and_secrets(windows):
    attempt = windows.stage(
        "echo %Mine% %key%",
        """python -c "print('caf\\xe9')" """,
        env=[("mine", "a"), ("MINE", "${Mine}b")],
        secrets={"Key": "hunter2"},
    )
    assert (attempt.wait().outcome, attempt.output) == ("succeeded", ["ab ***", "café"])


def test_a_timeout_is_no_pass_and_ends_the_tree(windows):
    sleepers = Sleepers()
    wait = f'python -c "import time; time.sleep(600)" {sleepers.tag}'
    attempt = windows.stage(f"python family.py {sleepers.tag}", wait, timeout=12)
    assert (attempt.wait().outcome, attempt.output, sleepers.alive()) == ("timeout", ["holding"], [])


def test_long_paths_and_read_only_files_are_handed_on_cached_and_removed(windows):
    script = """
import os, stat
deep = "\\\\\\\\?\\\\" + os.path.join(os.getcwd(), "out", *["x" * 60] * 5)
print(os.path.exists(deep + "\\\\file"))
if not os.path.exists(deep):
    os.makedirs(deep)
    open(deep + "\\\\file", "w").close()
    os.chmod(deep + "\\\\file", stat.S_IREAD)
"""
    cached = {"cache": Cache(key="k", scopes=["s"]), "folders": ["out"]}
    first = windows.stage(script, shell="python", artifacts=["out"], **cached)
    second = windows.stage(script, shell="python", receives=[{"id": first.assignment.attempt_id}], **cached)
    assert [(each.wait().outcome, each.output) for each in (first, second)] == [
        ("succeeded", ["False"]),
        ("succeeded", ["True"]),
    ], second.text
    eventually(lambda: not leftovers(windows), lambda: windows.runner.said)


def test_a_locked_file_spoils_neither_the_verdict_nor_the_next_job(windows, tmp_path):
    go = tmp_path / "go"
    wait = "import os, time\nprint(os.getcwd())\n"
    wait += f"while not os.path.exists(r'{windows_path(go)}'): time.sleep(0.05)"
    first = windows.stage(wait, shell="python")
    eventually(lambda: first.text.endswith("workspace\n"), "the job")
    hold = f"held = open(r'{first.output[0]}\\README'); open(r'{windows_path(go)}', 'w'); input()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*wine_python(), "-c", hold], **pipes) as scanner:
        assert first.wait().outcome == "succeeded"
        second = windows.stage("cd")
        assert (second.wait().outcome, second.output != first.output) == ("succeeded", True)
        assert "Could not remove" in windows.runner.said
        scanner.communicate(b"\n")
    windows.stage("rem").wait()
    eventually(lambda: not leftovers(windows), lambda: windows.runner.said)


def test_the_runners_death_ends_the_tree(tmp_path, service):
    sleepers = Sleepers()
    service.repository.commit({"family.py": FAMILY})
    service.stage(
        f"python family.py {sleepers.tag}", f'python -c "import time; time.sleep(600)" {sleepers.tag}'
    )
    with closing(WindowsRunner(service.url, TOKEN, tmp_path)):
        sleepers.wait_for(2)
    sleepers.wait_for(0)


def follow(client, build_id, runner):
    """Prints a build's log as it grows, and returns the finished build with it."""
    shown = ""
    while True:
        assert runner.process.poll() is None, runner.said
        found = client.get(f"/builds/{build_id}").json()
        log = client.get(f"/builds/{build_id}/log").text
        print(log.removeprefix(shown), end="", flush=True)
        shown = log
        if found["status"] not in ("queued", "running"):
            return found | {"log": log}
        time.sleep(5)


@pytest.fixture
def loader(tmp_path):
    """The real loader on the local forge, with a slowdown on a branch. Needs `setup-wine DIR loader`."""
    wine_python()
    project = Project(tmp_path / "loader")
    project.slow_down()

    def build(stages, comment=None):
        # The other stages need Linux, and are not what is tried here. Wine takes longer than Windows may.
        pipeline = yaml.safe_load((project.path / ".dgl-bot.yml").read_text()) | {"timeout": "2h"}
        changes = {"needs": [], "timeout": "2h"}
        pipeline["stages"] = [each | changes for each in pipeline["stages"] if each["name"] in stages]
        (project.path / ".dgl-bot.yml").write_text(yaml.safe_dump(pipeline))
        identity = {"user.name": "test", "user.email": "test@localhost"}
        git(project.path, "commit", "--all", "--message=Leave out stages", config=identity)
        pulls = "/repos/lab/loader/pulls"
        client.post(pulls, json={"head": BRANCH, "base": "main"}).raise_for_status()
        if comment:
            client.post(f"{pulls}/1/comments", json={"body": comment}).raise_for_status()
        build_id = eventually(lambda: client.get(f"{pulls}/1/builds/1").json().get("id"), "the build")
        found = follow(client, build_id, runner)
        found["benchmarks"] = client.get(f"/builds/{build_id}/benchmarks").json()["items"]
        print(client.get(f"{pulls}/1/comments").json()["items"][-1]["body"])
        return found

    with closing(Deployment(tmp_path)) as deployment:
        deployment.configure(repositories={"lab/loader": {"forge": "local", "path": str(project.path)}})
        token = deployment.token("--role", "runner", "--labels", "win64")
        admin = {"Authorization": f"Bearer {deployment.token('--role', 'admin')}"}
        deployment.serve()
        with (
            httpx.Client(base_url=f"{deployment.url}/api/v1", headers=admin, timeout=60) as client,
            closing(WindowsRunner(deployment.url, token, tmp_path)) as runner,
        ):
            runner.wait_until_connected()
            yield project, build


@pytest.mark.thorough
@pytest.mark.timeout(7200)
def test_the_loaders_own_stage(loader):
    build = loader[1](["Torch CPU (Win64) Unit test"])
    assert build["status"] == "succeeded"
    for passed in ("test_seeds", "test_workers"):
        assert re.search(rf"{passed}\.py s*\.", build["log"])


@pytest.mark.thorough
@pytest.mark.timeout(7200)
def test_a_comparison_finds_the_loaders_slowdown(loader):
    project, build = loader
    slower = [
        row["name"]
        for row in build([], "@dgl-bot run win64 kernel")["benchmarks"]
        if row["verdict"] == "slower"
    ]
    assert slower
    assert all(map(project.is_slowed, slower))
