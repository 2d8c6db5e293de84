"""The whole service in this process, against the fake GitHub, with time and runners in the test's hands."""

import json
import re
import time
import uuid

import zstandard
from sqlalchemy import select, update

from dgl_bot.bot import Bot
from dgl_bot.config.settings import read_settings
from dgl_bot.handlers import polling
from dgl_bot.maintenance import sweeper
from dgl_bot.messages import outbox
from dgl_bot.server.background import Background
from dgl_bot.store import models
from dgl_bot.store.models import Announcement, Delivery
from dgl_bot.store.tokens import create_token
from dgl_runner import protocol
from tests.service.kits import Kit
from tests.support.github import GitHub, signed

REPO = "acme/widgets"
PIPELINE = """
stages:
  - {name: Lint Check, run: lint}
  - {name: Unit test, run: test, needs: Lint Check, junit: unit.xml}
suites:
  unit: {kind: tests, run: test, junit: unit.xml}
  kernel: {kind: pytest-benchmark, path: perf/kernel}
  api: {kind: pytest-benchmark, path: perf/api}
"""
ONE_STAGE = "stages: [{name: Unit test, run: test}]"
HARDWARE = {"os": "Linux", "cpu": "Test CPU", "cores": 4, "memory_bytes": 8 * 2**30}


def case(name, outcome="failed", message="assert 1 == 2", **others):
    return {"classname": "tests.test_a", "name": name, "outcome": outcome, "message": message, **others}


def benchmark(name, verdict, ratio=1.0, **others):
    numbers = {
        "ratio": ratio,
        "low": ratio - 0.01,
        "high": ratio + 0.01,
        "base": 0.002,
        "head": 0.002 * ratio,
    }
    return {"suite": name.partition(".")[0], "name": name, "verdict": verdict, **numbers, **others}


def status_of(comment):
    """A result comment's build number and status line."""
    found = re.search(r"\ACommit ID: \w{40}\n\nBuild ID: (\d+)\n\nStatus: (.*)\n\nReport path: ", comment)
    assert found, comment
    return int(found[1]), found[2]


def details_of(comment):
    """What follows the five paragraphs."""
    return "".join(comment.split("\n\n", 5)[5:])


class Clock:
    def __init__(self):
        self.now = float(int(time.time()))

    def __call__(self):
        return self.now


class World:
    def __init__(self, folder, database="sqlite"):
        self.folder = folder
        self.kit = Kit.take(database)
        self.clock = Clock()
        self.github = GitHub(folder, self.clock)
        self.bot = None
        self.expects_failures = False
        self._bots, self._runners = [], []
        self._read = set()

    def start(self, pipeline=PIPELINE, repository=None, runner=True, **settings):
        if not self.github.repository.git("for-each-ref"):
            self.github.repository.commit("main", {".dgl-bot.yml": pipeline, "README.md": "one\n"})
        repositories = {REPO: self.github.settings() | (repository or {})}
        self._settings = {"database_url": self.kit.url, "repositories": repositories} | settings
        self.restart()
        self.reader = self.token("read")
        self.runner = self.add_runner() if runner else None
        self.clock.now += 40
        return self

    def restart(self, db=None, **changed_settings):
        self.use(self._new_replica(db or self.kit.db, changed_settings))

    def add_replica(self):
        """Another one, with a `data_dir` of its own. Nothing goes through it until `use`."""
        return self._new_replica(self.kit.db, {"data_dir": f"data-{len(self._bots)}"})

    def _new_replica(self, db, changed_settings):
        path = self.folder / "settings.yml"
        path.write_text(json.dumps(self._settings | changed_settings))
        self._bots.append(Bot(read_settings(path), "http://bot.test", self.clock, db))
        background = Background(self._bots[-1])
        background.recover()
        return background

    def use(self, background):
        self.background, self.bot, self.http = background, background.bot, self.kit.client(background.bot)

    def close(self):
        unread = self.replies() if self.bot else []
        self.github.close()
        for bot in self._bots:
            bot.close()
        if self.bot:
            with self.bot.db.read() as session:
                rows = [row for table in (Delivery, Announcement) for row in session.scalars(select(table))]
            assert self.expects_failures or not [row.error for row in rows if row.state != "done"]
        self.kit.give_back()
        assert not unread, "the bot said something that the test did not expect"

    def token(self, role, **options):
        with self.bot.change() as change:
            return {"Authorization": f"Bearer {create_token(change.session, change.now, role, **options)}"}

    def add_runner(self, *labels, **token_options):
        self._runners.append(
            Runner(
                self,
                self.token("runner", **token_options),
                list(labels),
                token_options.get("labels") or ["cpu"],
            )
        )
        return self._runners[-1]

    def deliver(self):
        while self.github.deliveries:
            reply = self.http.post("/webhooks/github", **signed(*self.github.deliveries.pop(0)))
            assert reply.status_code == 202, reply.text

    def settle(self):
        """Lets everything that is due happen."""
        while True:
            self.deliver()
            if self.background.inbox.step():
                continue
            while not self.github.deliveries:
                if not self.background.outbox.step():
                    return

    def wait(self, seconds):
        """Time passes, while the runners that are online keep in touch."""
        self.settle()
        while seconds > 0:
            self.clock.now += min(seconds, 60)
            seconds -= 60
            for runner in self._runners:
                runner.keep_in_touch()
            sweeper.sweep(self.bot, self.clock.now)
            self.settle()

    def has_seen(self, tip, repo=REPO):
        """As if the default branch had been built long ago, so that the next poll starts no build of it."""
        with self.bot.db.write() as session:
            session.execute(update(models.Repository).filter_by(repo=repo).values(tip=tip))

    def poll(self):
        polling.poll(self.bot, REPO)
        self.settle()

    def replies(self):
        """The bot's comments since the test last looked, without their markers and their links' keys."""
        self.settle()
        own = [
            c for c in self.github.comments if c.author in ("bot", "ci-app[bot]") and outbox.is_own(c.body)
        ]
        new = [comment for comment in own if (comment.id, comment.body) not in self._read]
        self._read.update((comment.id, comment.body) for comment in new)
        return [re.sub(r"key=\w+", "key=KEY", outbox.without_marker(comment.body)) for comment in new]

    def reply(self):
        (only,) = self.replies()
        return only

    def results(self):
        return [status_of(comment) for comment in self.replies()]

    def say(self, pull, author, body):
        self.settle()
        self.clock.now += 2
        comment = pull.comment(author, body)
        self.settle()
        return comment

    def open_pull(self, *arguments, **options):
        """A trusted pull request, already greeted, whose first build has started."""
        pull = self.github.open_pull(*arguments, **options)
        assert self.reply().startswith("To trigger regression tests:")
        return pull

    def built_pull(self, *arguments, **options):
        """The same, once that build has passed."""
        pull = self.open_pull(*arguments, **options)
        self.runner.finish_all()
        assert self.results() == [(1, "✅ CI test succeeded.")]
        return pull

    def get(self, path, **params):
        self.settle()
        reply = self.http.get(f"/api/v1{path}", params=params, headers=self.reader)
        assert reply.status_code == 200, reply.text
        return reply.json() if "json" in reply.headers["content-type"] else reply.text

    def builds(self, pull):
        return self.get(f"/repos/{REPO}/pulls/{pull.number}/builds")["items"]

    def stages(self, pull):
        return {stage["name"]: stage["status"] for stage in self.builds(pull)[-1]["stages"]}


class Runner:
    """Speaks the protocol, and runs nothing."""

    def __init__(self, world, headers, labels, detected=protocol.HARDWARE_LABELS):
        self.world, self.headers, self.labels = world, headers, labels
        self.name = f"runner-{len(world._runners) + 1}"
        self.online, self.detected = True, detected
        self._attempts, self._machine = [], {}
        self.hello()

    def _post(self, route, **body):
        return self.world.http.post(f"{protocol.ROOT}/{route}", json=body, headers=self.headers)

    def hello(self, **machine):
        self._machine = {"hardware": HARDWARE} | self._machine | machine
        reply = self._post(
            "hello",
            protocol=protocol.VERSION,
            name=self.name,
            labels=self.labels,
            detected=self.detected,
            **self._machine,
        )
        self.id = reply.raise_for_status().json()["runner_id"]

    def keep_in_touch(self):
        if self.online:
            self._attempts = [attempt for attempt in self._attempts if attempt.is_wanted()]
            if not self._attempts:
                self.hello()

    def claim(self, claim_id=None):
        self.world.settle()
        reply = self._post("claim", runner_id=self.id, claim_id=claim_id or uuid.uuid4().hex, wait=0)
        if reply.raise_for_status().status_code == 204:
            return None
        self._attempts.append(Attempt(self.world, protocol.Assignment.model_validate(reply.json())))
        return self._attempts[-1]

    def finish_all(self, failing=()):
        """Returns the names of the stages that it ran."""
        names = []
        while attempt := self.claim():
            names.append(attempt.stage)
            attempt.report("failed" if attempt.stage in failing else "succeeded")
        return names


class Attempt:
    def __init__(self, world, assignment):
        self.world, self.assignment = world, assignment
        self.stage = assignment.title.partition(": ")[2]
        self.work, self.commit = assignment.work, assignment.source.commit

    def call(self, method, route, headers=(), **options):
        url = f"{protocol.ROOT}/attempts/{self.assignment.attempt_id}/{route}"
        headers = {"Authorization": f"Bearer {self.assignment.token}", **dict(headers)}
        return self.world.http.request(method, url, headers=headers, **options)

    def is_wanted(self):
        return {204: True, 410: False}[self.call("POST", "heartbeat", json={"wait": 0}).status_code]

    def fetch(self):
        return self.call("POST", "source.pack").raise_for_status().content

    def log(self, text, offset=0):
        return self.call("POST", "log", params={"offset": offset}, content=zstandard.compress(text.encode()))

    def report(self, outcome="succeeded", expect=204, **result):
        tests = result.pop("tests", [])
        parts = (result | {"tests": tests[at : at + 100]} for at in range(0, len(tests) or 1, 100))
        lines = (json.dumps({"outcome": outcome, **part}) for part in parts)
        reply = self.call("POST", "result", content="\n".join(lines))
        assert reply.status_code == expect, reply.text


TWO_STAGES = "stages: [{name: A, run: x, artifacts: out}, {name: B, run: x, needs: A}]"


def run_first_stage(world):
    attempt = world.runner.claim()
    attempt.log("one\n"), attempt.log("two\n", 4)
    attempt.call("PUT", "artifacts", content=b"archive").raise_for_status()
    attempt.report(tests=[case("test_é", "passed")])
