"""What a runner is given, by what it is and by whose code it runs."""

import io
import json
import re
import tarfile
import uuid

import pytest
from typer.testing import CliRunner

from dgl_bot.cli.tokens import commands
from dgl_bot.config.pipeline import read_pipeline
from dgl_bot.config.reader import FileError
from dgl_bot.config.settings import read_settings
from dgl_runner import protocol
from tests.service.world import HARDWARE, ONE_STAGE, REPO, Attempt

DEPLOY = "stages: [{name: Deploy, run: x, secrets: [KEY, UNKNOWN]}, {name: Plain, run: x}]"


class Machine:
    """A runner that says what the test wants it to."""

    def __init__(self, world, token=None, expect=200, **hello):
        self.world, self.headers = world, world.token("runner", **token or {})
        hello.setdefault("detected", ["cpu"])
        self.greeting = self.post("hello", protocol=protocol.VERSION, name="m", hardware=HARDWARE, **hello)
        assert self.greeting.status_code == expect, self.greeting.text

    def post(self, route, **body):
        return self.world.http.post(f"{protocol.ROOT}/{route}", json=body, headers=self.headers)

    def tell(self, route, **body):
        return self.post(route, runner_id=self.greeting.json()["runner_id"], **body).raise_for_status()

    def claim(self, **state):
        self.world.settle()
        reply = self.tell("claim", claim_id=uuid.uuid4().hex, wait=0, **state)
        return Attempt(self.world, protocol.Assignment(**reply.json())) if reply.content else None

    def claim_all(self, **state):
        return {attempt.stage: attempt.assignment for attempt in iter(lambda: self.claim(**state), None)}


def secret(**keys):
    return {"KEY": {"value": "hunter2", "repositories": "Acme/*", **keys}}


def build_the_default_branch(world):
    world.github.push_to_main({"README.md": "two\n"})


def open_own_branch(world):
    world.open_pull()


def open_own_fork(world):
    world.open_pull(fork=True)


def approve_an_outsider(world):
    pull = world.github.open_pull(author="outsider", fork=True)
    world.reply()
    world.say(pull, "developer", "@dgl-bot")


@pytest.mark.parametrize(
    ("event", "keys", "given", "scopes"),
    [
        (build_the_default_branch, {}, True, ["shared"]),
        (build_the_default_branch, {"repositories": ["acme/other"]}, False, ["shared"]),
        (build_the_default_branch, {"branches": "release/*"}, False, ["shared"]),
        (open_own_branch, {}, False, ["pull-1", "shared"]),
        (open_own_branch, {"branches": "main"}, False, ["pull-1", "shared"]),
        (open_own_branch, {"branches": "[!m]*"}, False, ["pull-1", "shared"]),
        (open_own_branch, {"branches": "*"}, True, ["pull-1", "shared"]),
        (open_own_fork, {"branches": ["main", "developer:*"]}, True, ["pull-1", "shared"]),
        (approve_an_outsider, {"branches": "*"}, False, ["untrusted-1", "shared"]),
    ],
)
@pytest.mark.parametrize("database", ["sqlite"])
def test_who_gets_a_secret_and_which_cache(world, event, keys, given, scopes):
    machine = Machine(world.start(DEPLOY, runner=False, secrets=secret(**keys)), sandbox="b")
    event(world)
    jobs = machine.claim_all()
    assert (jobs["Deploy"].secrets, jobs["Plain"].secrets) == ({"KEY": "hunter2"} if given else {}, {})
    assert jobs["Deploy"].cache == protocol.Cache(key="Deploy\nKEY" if given else "Deploy", scopes=scopes)


def test_a_secret_goes_to_no_untrusted_token(world):
    world.start(DEPLOY, runner=False, secrets=secret())
    exposed = Machine(world, {"untrusted": True})
    build_the_default_branch(world)
    assert list(exposed.claim_all()) == ["Plain"]
    assert list(Machine(world).claim_all()) == ["Deploy"]


def test_images_and_a_cut_network_go_only_to_runners_that_honour_them(world):
    world.start(
        "stages: [{name: A, run: x, image: 'lab/ci:1', shm_size: 2g, user: root, network: false},"
        " {name: B, run: x, network: false}]"
    )
    offline, docker = Machine(world, capabilities=["offline"]), Machine(world, capabilities=["images"])
    world.open_pull()
    assert (world.runner.claim(), list(offline.claim_all())) == (None, ["B"])
    work = docker.claim().work
    assert (work.image, work.shm_size, work.user, work.network) == ("lab/ci:1", 2**31, "root", False)


@pytest.mark.parametrize(
    ("token", "detected", "labels"),
    [
        ([], ["cpu", "gpu"], ["cpu", "gpu"]),
        (["big", "cpu", "gpu", "win64"], ["cpu"], ["big", "cpu"]),
        (["gpu"], ["cpu", "gpu"], ["gpu"]),
        (["gpu"], ["cpu"], None),
    ],
)
@pytest.mark.parametrize("database", ["sqlite"])
def test_a_token_binds_the_labels_and_lends_no_hardware(world, token, detected, labels):
    machine = Machine(world.start(runner=False), {"labels": token}, 200 if labels else 403, detected=detected)
    assert machine.greeting.json().get("labels") == labels


def test_a_paused_runner_gets_nothing_until_it_resumes(world):
    machine = Machine(world.start(ONE_STAGE))
    machine.tell("status", paused="Its disk is full.")
    world.open_pull()
    assert machine.claim() is None
    machine.tell("status")
    assert machine.claim().stage == "Unit test"


def test_a_busy_runner_gets_no_comparison_and_one_without_a_free_gpu_only_cpu_jobs(world):
    stages = "stages: [{name: G, run: x, runs_on: gpu}, {name: C, run: x}]"
    world.start(stages + "\nsuites: {k: {kind: asv, path: p}}", runner=False)
    machine = Machine(world, labels=["cpu", "gpu"], slots=4)
    pull = world.open_pull()
    assert {name: job.gpu for name, job in machine.claim_all(gpus_taken=True).items()} == {"C": False}
    assert machine.claim(busy=True).assignment.gpu
    world.say(pull, "maintainer", "@dgl-bot run cpu k")
    world.reply()
    assert machine.claim(busy=True) is None
    assert machine.claim().work.kind == "benchmarks"


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_archive_has_every_file_as_committed_and_only_the_jobs_commits(world):
    world.start(ONE_STAGE).open_pull(
        {".gitattributes": "kept export-ignore\nstamp export-subst\n", "kept/a": "1", "stamp": "$Format:%H$"}
    )
    attempt = world.runner.claim()
    reply = attempt.call("GET", "source.tar.gz", params={"commit": attempt.commit})
    with tarfile.open(fileobj=io.BytesIO(reply.content)) as tar:
        assert [tar.extractfile(name).read() for name in ("kept/a", "stamp")] == [b"1", b"$Format:%H$"]
    other = world.github.repository.commit("private", {"a": "b"})
    for commit, status in ((attempt.assignment.source.base_commit, 200), (other, 404), ("--output=x", 404)):
        assert attempt.call("GET", "source.tar.gz", params={"commit": commit}).status_code == status


def test_tokens_are_listed_without_their_secrets_and_a_revoked_one_loses_its_job(world):
    def token(*arguments):
        return CliRunner().invoke(commands, [*arguments, "--config", str(world.folder / "settings.yml")])

    world.start(ONE_STAGE)
    stolen = Machine(world, {"name": "lab", "labels": ["cpu"], "repos": [REPO]})
    world.token("runner", name="lab")
    world.token("runner", name="machine", job_id=1)
    world.open_pull()
    attempt = stolen.claim()
    listed = json.loads(token("list", "--json").output)
    assert [each["name"] for each in listed] == ["read", "runner", "lab", "lab"]
    assert "2 tokens have this name" in token("revoke", "lab").output
    assert "no such token" in token("revoke", "machine").output
    secret = stolen.headers["Authorization"].removeprefix("Bearer ")
    assert token("revoke", secret).output == f"Token {listed[2]['id']} (lab) is revoked.\n"
    table = token("list").output
    assert (table.splitlines()[3].split()[1:5], secret in table) == (["lab", "runner", "cpu", REPO], False)
    assert [line.count("Z") for line in table.splitlines()[1:]] == [1, 1, 2, 1]
    assert stolen.post("claim", runner_id=1, claim_id="c", wait=0).status_code == 401
    attempt.report(expect=410)
    world.wait(180)
    assert world.runner.claim().stage == "Unit test"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("image: --privileged", "image: expected an image such as"),
        ("image: a, user: 'a b'", "user: expected a user"),
        ("image: a, shm_size: lots", "shm_size: expected a size"),
        ("shm_size: 1g", "shm_size: this key needs `image`"),
        ("cache: .", "expected one folder"),
        ("cache: ../up", "without `..`"),
        ("secrets: A-B", "a secret's name is a variable's"),
    ],
)
def test_bad_keys_of_a_stage_are_named(keys, message):
    with pytest.raises(FileError, match=re.escape(message)):
        read_pipeline(f"stages: [{{name: A, run: x, {keys}}}]".encode())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("value: xyz, repositories: a/b", "at least 4 characters"),
        ("value: xyzzy", "repositories: this key is required"),
        ("value: xyzzy, repositories: widgets", "expected a repository's name"),
    ],
)
def test_a_bad_secret_is_refused_without_being_shown(tmp_path, keys, message):
    (tmp_path / "s.yml").write_text(f"secrets: {{KEY: {{{keys}}}}}")
    with pytest.raises(FileError, match=message) as refusal:
        read_settings(tmp_path / "s.yml")
    assert "xyz" not in str(refusal.value)
