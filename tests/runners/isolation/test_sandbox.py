"""What a job can and cannot do under bubblewrap."""

import os
import sys

import pytest

from dgl_runner.isolation import bubblewrap, view
from dgl_runner.isolation.access import Unusable
from dgl_runner.protocol import BenchmarkSuite, BenchmarkWork, Cache
from tests.runners.fake_service import TOKEN, until
from tests.runners.rig import Sleepers, need_bubblewrap


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """As unkind as can be: the token and the service's files lie in folders that jobs must see."""
    folder = tmp_path_factory.mktemp("machine")
    files = {
        "bin/token": TOKEN,
        "bin/dgl-bot-server.yml": "private",
        "bin/data/dgl-bot.db": "private",
        "bin/notes": "public",
        "granted/keys/id": "private",
        "granted/set": "public",
        "fixed/set": "public",
        "also fixed/empty": "",
        "home/.ssh/id": "private",
        "elsewhere/file": "private",
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content + "\n")
    return folder


@pytest.fixture(scope="module")
def sandboxed(serve, machine):
    need_bubblewrap()
    options = ["--sandbox=on", "--network=trusted", "--token-file", machine / "bin/token"]
    options += [
        "--mount",
        f"{machine}/granted:rw:public",
        "--mount",
        machine / "fixed",
        "--mount",
        f"{machine}/also fixed:ro",
        "--hide",
        machine / "granted/keys",
    ]
    variables = {"PATH": f"{machine}/bin:{os.environ['PATH']}", "HOME": str(machine / "home")}
    return serve(*options, variables=variables, work_dir=machine / "granted/work")


def output(service, *commands, **fields):
    attempt = service.stage(*commands, **fields)
    assert attempt.wait().outcome == "succeeded", attempt.text
    return attempt.output


def test_the_runner_says_that_it_is_sandboxed(sandboxed):
    (hello,) = until(lambda: sandboxed.hellos)
    assert (hello.sandbox, "offline" in hello.capabilities) == ("bubblewrap", True)


def test_a_job_finds_neither_the_token_nor_any_private_file(sandboxed, machine):
    search = "grep -rsa -e private -e public -e 'runner-token[-]' --exclude-dir=scripts --exclude-dir=.git"
    found = output(sandboxed, f"({search} {machine} /proc/[0-9]*/environ || true) | sort")
    assert found == [f"{machine}/{name}:public" for name in ("bin/notes", "fixed/set", "granted/set")]
    assert output(sandboxed, "ls ..; ls ../..; cat /etc/shadow 2>/dev/null || true") == [
        *("cache", "scratch", "scripts", "workspace"),
        "dgl-job-1",
    ]


def test_without_the_sandbox_the_token_is_at_least_gone_from_the_runners_variables(served):
    listed = output(served, f"tr '\\0' '\\n' < /proc/{served.runner.process.pid}/environ")
    assert "PRIVATE=no" in listed
    assert TOKEN not in "".join(listed)


@pytest.mark.parametrize("trusted", [True, False])
def test_a_job_writes_only_to_its_own_folders(sandboxed, machine, trusted):
    closed = [
        "/",
        "/usr",
        "/etc",
        sys.prefix,
        "..",
        "../..",
        "../scripts",
        machine / "bin",
        machine / "fixed",
        machine / "also fixed",
    ]
    own = [".", "/tmp", "/var/tmp", "/dev/shm", machine / "home"]
    name = f"written-{os.getpid()}-{trusted}"
    attempts = [f"if touch '{place}/{name}' 2>/dev/null; then echo {place}; fi" for place in closed + own]
    attempts += [
        f"touch {machine}/granted/{name} 2>/dev/null || true",
        "! mv ../scratch ../moved 2>/dev/null",
    ]
    assert output(sandboxed, "\n".join(attempts), trusted=trusted) == list(map(str, own))
    sandboxed.runner.wait_until_clean()
    assert list(machine.rglob(name)) == [machine / "granted" / name] * trusted
    assert not os.path.exists(f"/tmp/{name}")  # noqa: PTH110


def test_a_job_has_no_capabilities_and_sees_only_its_own_processes(sandboxed):
    assert output(sandboxed, "grep -e CapEff -e CapBnd -e NoNewPrivs /proc/self/status", "echo $PPID") == [
        "CapEff:\t0000000000000000",
        "CapBnd:\t0000000000000000",
        "NoNewPrivs:\t1",
        "1",
    ]


@pytest.mark.parametrize(
    ("fields", "reached"), [({}, True), ({"network": False}, False), ({"trusted": False}, False)]
)
def test_the_network_is_optional(sandboxed, fields, reached):
    port = sandboxed.url.rpartition(":")[2]
    script = f"import socket; print(socket.socket().connect_ex(('127.0.0.1', {port})) == 0)"
    assert output(sandboxed, script, shell="python", **fields) == [str(reached)]


def test_git_shared_memory_and_artifacts_work(sandboxed):
    pool = "python -c 'import multiprocessing as m; print(m.Pool(1).map(abs, [-1]))'"
    assert output(sandboxed, "git status --short", pool, "touch built", artifacts=["built"]) == ["[1]"]
    assert sandboxed.attempts[-1].artifacts


def _cancel(service, attempt):
    attempt.over.set()


def _lose_the_service(service, attempt):
    service.down = True


@pytest.mark.parametrize(
    ("last", "fields", "end", "outcome"),
    [
        ("until test -e $GRANTED/go; do sleep 0.05; done", {}, None, "succeeded"),
        ("trap 'exit 0' TERM; sleep 600 & wait", {"timeout": 4}, None, "timeout"),
        ("trap '' TERM; kill -9 1; sleep 600", {}, _cancel, None),
        ("sleep 600", {"lease": 2, "secrets": {"KEY": "hunter2"}}, _lose_the_service, "abandoned"),
    ],
)
def test_no_ending_leaves_a_process(sandboxed, machine, last, fields, end, outcome):
    sleepers = Sleepers()
    attempt = sandboxed.stage(sleepers.script, last, env=[("GRANTED", f"{machine}/granted")], **fields)
    sleepers.wait_for()
    (machine / "granted/go").touch()
    if end:
        end(sandboxed, attempt)
    sleepers.wait_for(0)
    sandboxed.down = False
    output(sandboxed, "true")
    assert (attempt.result and attempt.result.outcome) == outcome


def test_the_runners_death_leaves_no_process(service, start_runner):
    need_bubblewrap()
    sleepers = Sleepers()
    service.stage(sleepers.script, "sleep 600")
    runner = start_runner("--sandbox=on")
    sleepers.wait_for()
    runner.kill()
    sleepers.wait_for(0)


@pytest.mark.slow
def test_a_comparison_runs_in_the_sandbox(sandboxed):
    base = sandboxed.repository.commit({"value": "10"})
    sandboxed.repository.commit({"value": "20"})
    report = """test ! -e ../log
        echo size $(cat value) bytes > $DGL_RESULTS_FILE"""
    work = BenchmarkWork(
        suites=[BenchmarkSuite(name="s", kind="command", path="", run=[report])], selection=["s"]
    )
    attempt = sandboxed.offer(work, base_commit=base, cache=Cache(key="k", scopes=["a"]), timeout=600)
    assert [(row.verdict, row.head) for row in attempt.wait().benchmarks] == [("slower", 20)], attempt.text


def test_links_that_lead_nowhere_hide_none_of_the_services_files_from_the_search(tmp_path):
    for number in range(30):
        (tmp_path / f"loop-{number}").symlink_to(f"loop-{number}")
    for name in (".env", "dgl-bot-server.yml", "data/dgl-bot.db", "other/mirrors/a/b.git", "plain/file"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = {path.name for path in view.private([tmp_path]) if path.parent == tmp_path.resolve()}
    assert found == {".env", "dgl-bot-server.yml", "data", "other"}


@pytest.mark.parametrize("switch", ["1\n", "0\n", None])
def test_where_apparmor_forbids_user_namespaces_the_message_has_the_profile(tmp_path, monkeypatch, switch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'setting up uid map: Permission denied' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    if switch:
        (tmp_path / "switch").write_text(switch)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(bubblewrap, "_APPARMOR_SWITCH", tmp_path / "switch")
    with pytest.raises(Unusable, match="uid map: Permission denied") as raised:
        bubblewrap.Bubblewrap(sys.executable, {})
    profile = f"profile bwrap {tmp_path}/bwrap flags=(unconfined) {{ userns, }}"
    assert (profile in str(raised.value)) == (switch == "1\n")
