"""Jobs with an `image`, on a real engine. `.ci/thorough docker` runs them."""

import os
import subprocess

import pytest

from dgl_runner.protocol import BenchmarkSuite, BenchmarkWork, Cache
from tests.runners.fake_service import TOKEN, until
from tests.runners.isolation import own_network
from tests.runners.rig import Sleepers
from tests.support.prerequisites import lacking

pytestmark = pytest.mark.thorough
IMAGE = os.environ.get("DGL_BOT_TEST_IMAGE", "local/debian:bookworm")


def docker(*arguments):
    return subprocess.check_output(["docker", *arguments], text=True).split()


def containers():
    return docker("ps", "--all", "--quiet", "--filter=label=dgl-runner")


@pytest.fixture(scope="module", autouse=True)
def _own_engine():
    if not os.environ.get("DOCKER_HOST"):
        lacking("run these through tests/tools/with-docker, which starts an engine for them")
    docker("image", "inspect", IMAGE)


@pytest.fixture(scope="module")
def granted(tmp_path_factory):
    return tmp_path_factory.mktemp('granted, "oddly"')


@pytest.fixture(scope="module")
def served(serve, granted):
    variables = {"PASSED": "yes", "PRIVATE": "no"}
    return serve(
        "--docker=on", "--mount", f"{granted}:rw:public", "--pass-env", "PASSED", variables=variables
    )


def test_a_stage_runs_in_its_image(served):
    report = """echo '<testsuite><testcase name="a"/></testsuite>' > unit.xml"""
    attempt = served.stage(
        "kill -0 $(cat pid); cat README; command -v python3; printf unfinished",
        'echo "$PASSED$PRIVATE $WORDS $KEY"; df -k --output=size /dev/shm | tail -1 | tr -d " "; ls ..',
        "python3 -c 'import signal; print(signal.getsignal(signal.SIGINT).__name__)'",
        report,
        "seq 100000 | tail -1; exit 3",
        setup=["sleep 600 & echo $! > pid"],
        image=IMAGE,
        shm_size=2**27,
        env=[("WORDS", "it's $(literal)")],
        secrets={"KEY": "hunter2"},
        junit=["unit.xml"],
        artifacts=["pid"],
    )
    assert attempt.wait().message.endswith("exited with 3"), attempt.text
    assert attempt.output == [
        *("first", "/usr/bin/python3", "unfinished", "yes it's $(literal) ***", "131072"),
        *("cache", "home", "scratch", "scripts", "workspace", "default_int_handler", "100000"),
    ]
    assert (len(attempt.result.tests), bool(attempt.artifacts), containers()) == (1, True, [])
    assert "images" in served.hellos[0].capabilities


def test_another_user_a_venv_a_cache_and_no_network(served):
    fields = {
        "image": IMAGE,
        "user": "1234:1234",
        "cache": Cache(key="k", scopes=["s"]),
        "folders": ["build"],
    }
    first = served.stage("id -u; ls /sys/class/net; mkdir build; touch build/a", network=False, **fields)
    second = served.stage(
        "touch build/b; ls build; command -v pip | grep -c scratch", venv=True, timeout=600, **fields
    )
    assert [(each.wait().outcome, each.output) for each in (first, second)] == [
        ("succeeded", ["1234", "lo"]),
        ("succeeded", ["a", "b", "1"]),
    ]
    served.runner.wait_until_clean()
    assert {path.stat().st_uid for path in served.runner.work_dir.rglob("*")} == {os.getuid()}


def test_a_mount_is_read_only_for_an_untrusted_job(served, granted):
    for trusted in (True, False):
        served.stage(
            f'touch "$GRANTED/{trusted}"', image=IMAGE, trusted=trusted, env=[("GRANTED", str(granted))]
        ).wait()
    assert [path.name for path in granted.iterdir()] == ["True"]


def test_what_is_hidden_stays_so_inside_a_mount(service, start_runner, tmp_path):
    shown = tmp_path / "shown"
    for name, text in {
        "token": TOKEN,
        "keys/id": "private",
        "work/other": "private",
        "set": "public",
    }.items():
        (shown / name).parent.mkdir(parents=True, exist_ok=True)
        (shown / name).write_text(text)
    options = ["--mount", f"{shown}:public", "--hide", shown / "keys", "--token-file", shown / "token"]
    start_runner("--docker=on", "--sandbox=on", *options, work_dir=shown / "work")
    search = f"grep -rsh -e private -e public -e {TOKEN} --exclude-dir=scripts --exclude-dir=.git {shown}"
    attempt = service.stage(f"{search} || true", "cat README", image=IMAGE, trusted=False)
    assert (attempt.wait().outcome, attempt.output) == ("succeeded", ["public", "first"]), attempt.text


def test_an_untrusted_job_reaches_only_public_addresses(tmp_path):
    seen = own_network.observe(tmp_path, "--docker=on", image=IMAGE, user="1234:1234")
    assert seen["untrusted"] == own_network.PUBLIC_ONLY


def test_not_even_root_changes_the_packs_that_it_borrows(served):
    change = 'for pack in ../scripts/objects/pack/*; do chmod 644 "$pack" || rm "$pack" || echo kept; done'
    attempt = served.stage(
        f"{{ {change}; }} 2>/dev/null | uniq", "ls .git/objects/pack", image=IMAGE, user="0"
    )
    assert (attempt.wait().outcome, attempt.output) == ("succeeded", ["kept"])
    assert f"{IMAGE} was made on this machine" in attempt.text


def test_cancelling_warns_and_then_ends_the_container(served, granted):
    sleepers = Sleepers()
    stubborn = f"(trap '' TERM; sleep {sleepers.tag}) &"
    polite = "trap 'touch \"$GRANTED/warned\"; exit 0' TERM; echo ready; sleep 600 & wait"
    attempt = served.stage(sleepers.script, stubborn, polite, image=IMAGE, env=[("GRANTED", str(granted))])
    sleepers.wait_for(3)
    until(lambda: attempt.output)
    assert len(containers()) == 1
    attempt.over.set()
    assert served.stage("true").wait().outcome == "succeeded"
    assert (sleepers.alive(), containers(), attempt.result) == ([], [], None)
    (granted / "warned").unlink()


@pytest.mark.parametrize(
    ("command", "fields", "outcome", "words"),
    [
        ("trap 'exit 0' TERM; sleep 600 & wait", {"timeout": 10}, "timeout", "timed out"),
        ("kill -9 $PPID; sleep 600", {}, "error", "its container has stopped"),
        ("true", {"image": "127.0.0.1:1/absent"}, "error", "The image 127.0.0.1:1/absent cannot be pulled"),
        ("true", {"user": "nobody-here"}, "error", "invalid user"),
    ],
)
def test_other_endings(served, command, fields, outcome, words):
    result = served.stage(command, **{"image": IMAGE} | fields).wait()
    assert (result.outcome, words in result.message) == (outcome, True), result.message
    until(lambda: not containers())


def test_the_runners_death_ends_the_container(service, start_runner):
    sleepers = Sleepers()
    service.stage(sleepers.script, "sleep 600", image=IMAGE)
    runner = start_runner("--docker=on")
    sleepers.wait_for()
    runner.kill()
    sleepers.wait_for(0)
    until(lambda: not containers())


def test_a_comparison_measures_with_the_images_python(served):
    benchmark = """
import os, sys, lib
def track_size():
    assert sys.executable == "/usr/bin/python3" and "PYTHONHOME" not in os.environ
    return lib.SIZE
"""
    base = served.repository.commit({"lib.py": "SIZE = 10", "bench/__init__.py": "", "bench/a.py": benchmark})
    served.repository.commit({"lib.py": "SIZE = 20"})
    env = [("PYTHONPATH", "${WORKSPACE}")]
    inside = BenchmarkSuite(name="inside", kind="asv", path="bench", imports=["lib"], env=env, image=IMAGE)
    report = 'echo n 1 bytes > "$DGL_RESULTS_FILE"'
    outside = BenchmarkSuite(name="outside", kind="command", path="", run=["test ! -e /dgl-runner", report])
    work = BenchmarkWork(suites=[inside, outside], selection=["all"])
    attempt = served.offer(work, base_commit=base, timeout=600)
    verdicts = [(row.suite, row.verdict) for row in attempt.wait().benchmarks]
    assert verdicts == [("inside", "slower"), ("outside", "unchanged")], attempt.text
