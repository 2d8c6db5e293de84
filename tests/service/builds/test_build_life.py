"""Any order of pushes, commands, runners' calls, lapses of time and restarts, against a model."""

import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from dgl_bot.maintenance import sweeper
from dgl_bot.scheduling import offers
from tests.service.builds import build_model as model
from tests.service.world import REPO, World, status_of
from tests.support.github import signed

LINES = {
    "succeeded": "✅ CI test succeeded.",
    "overrun": "⚪️ CI test cancelled due to overrun.",
    "cancelled": "⚪️ CI test cancelled.",
    "error": "⚠️ CI test could not run.",
}
STATES = {"succeeded": "success", "failed": "failure"} | dict.fromkeys(model.UNFINISHED, "pending")
ANY = st.integers(0, 5)


class Life(RuleBasedStateMachine):
    def __init__(self, folder, database):
        super().__init__()
        # Which runner gets a job is no part of the model.
        self.patches = pytest.MonkeyPatch()
        self.patches.setattr(offers, "rest_after", lambda _: 0)
        self.patches.setattr(offers.Offers, "is_left_to_others", lambda *_: False)
        self.world = world = World(Path(tempfile.mkdtemp(dir=folder)), database)
        world.github.checks_replies = False
        world.start(model.PIPELINE, lease=f"{model.LEASE}s")
        world.has_seen(world.github.repository.sha("main"))
        # `world.runner` takes no job. It stays online, so that none ends for want of a runner.
        self.runners = [world.add_runner(), world.add_runner()]
        self.pull = world.github.open_pull()
        self.deliveries = [signed(*world.github.deliveries[0])]
        world.reply()
        self.builds, self.attempts, self.results, self.refusals = [], [], [], []
        self.start_build()

    def teardown(self):
        self.patches.undo()
        self.world.replies()
        self.world.close()

    @property
    def build(self):
        return self.builds[-1]

    def start_build(self, **stages):
        if self.builds:
            self.build.stop("overrun", "superseded")
        self.builds.append(model.Build(self.pull.sha))
        self.build.stages |= stages
        self.build.advance()

    def chosen(self, index, running):
        """A real attempt with its model, counting from the newest."""
        fitting = [each for each in self.attempts if (each[1].status == "running") == running]
        return fitting[-1 - index % len(fitting)]

    def pass_time(self, seconds, is_outage=False):
        self.world.clock.now += seconds
        if is_outage:
            self.world.restart()
        self.world.runner.hello()
        sweeper.sweep(self.world.bot, self.world.bot.clock())
        self.build.pass_time(seconds, is_outage)

    @rule(act=st.sampled_from(["push", "ci", "retry", "retry", "cancel", "close"]))
    def someone_acts(self, act):
        self.pass_time(10)  # keeps under GitHub's limit on writes
        if self.pull.state == "closed":
            self.act_on_closed(act)
        else:
            self.act_on_open(act)
        self.deliveries += [signed(*delivery) for delivery in self.world.github.deliveries]

    def act_on_closed(self, act):
        if act in ("ci", "retry"):
            self.pull.comment("developer", f"@dgl-bot {act}")
            self.refusals.append("This pull request is closed.")
        else:
            self.pull.update("reopened", state="open")
            self.start_build()

    def act_on_open(self, act):
        stages = self.build.stages
        if act in ("ci", "retry", "cancel"):
            self.pull.comment("developer", f"@dgl-bot {act}")
        match act:
            case "push":
                self.pull.push()
                self.start_build()
            case "ci":
                self.start_build()
            case "retry" if {"failed", "error", "cancelled"} & set(stages.values()):
                self.start_build(**{name: status for name, status in stages.items() if status == "succeeded"})
            case "retry":
                self.refusals.append(f"Nothing has failed in build {len(self.builds)}")
            case "cancel" if self.build.ending:
                self.refusals.append("There is nothing to cancel")
            case "cancel":
                self.build.stop("cancelled", "command")
            case "close":
                self.pull.update("closed", state="closed")
                self.build.stop("cancelled", "closed")

    @rule(index=ANY, with_its_id=st.booleans())
    def a_delivery_comes_again(self, index, with_its_id):
        request = self.deliveries[-1 - index % len(self.deliveries)]
        headers = request["headers"] | ({} if with_its_id else {"X-GitHub-Delivery": uuid.uuid4().hex})
        for _ in range(2):
            reply = self.world.http.post("/webhooks/github", content=request["content"], headers=headers)
            assert reply.status_code == 202
        self.world.poll()

    @rule(index=st.integers(0, 1), twice=st.booleans())
    def a_runner_claims(self, index, twice):
        runner, claim_id = self.runners[index], uuid.uuid4().hex
        attempt = runner.claim(claim_id)
        assert bool(attempt) == ("queued" in self.build.stages.values())
        if attempt:
            assert (attempt.commit, attempt.assignment.variables["BUILD_ID"]) == (
                self.build.sha,
                str(len(self.builds)),
            )
            self.attempts.append((attempt, self.build.take(attempt.stage, runner)))
            if twice:
                assert runner.claim(claim_id).assignment == attempt.assignment

    @precondition(lambda self: "queued" in self.build.stages.values())
    @rule(outcomes=st.lists(st.sampled_from(["succeeded", "abandoned", "abandoned"]), min_size=1, max_size=4))
    def a_runner_works_through_jobs(self, outcomes):
        for outcome in outcomes:
            self.a_runner_claims(0, twice=False)
            if self.build.running:
                self.a_runner_reports(0, outcome)

    @precondition(lambda self: self.build.running)
    @rule(index=ANY, outcome=st.sampled_from(["succeeded", "failed", "timeout", "abandoned"]))
    def a_runner_reports(self, index, outcome):
        attempt, modelled = self.chosen(index, running=True)
        attempt.report(outcome)
        if outcome == "abandoned":
            modelled.lose("reported")
        else:
            modelled.end("reported", "succeeded" if outcome == "succeeded" else "failed")

    @precondition(lambda self: self.build.running)
    @rule(index=ANY, shift=st.sampled_from([0, 0, -2, 2]))
    def a_runner_logs(self, index, shift):
        attempt, modelled = self.chosen(index, running=True)
        offset = max(0, len(modelled.log) + shift)
        text = f"{attempt.assignment.attempt_id} at {offset}\n"
        modelled.log += text if offset == len(modelled.log) else ""
        assert attempt.log(text, offset).json() == {"size": len(modelled.log)}
        assert self.get(f"/builds/{len(self.builds)}/log/raw", stage=attempt.stage).text == modelled.log

    @precondition(lambda self: len(self.attempts) > len(self.build.running))
    @rule(index=ANY, outcome=st.sampled_from(["succeeded", "failed", "abandoned"]))
    def a_stale_attempt_speaks(self, index, outcome):
        attempt, modelled = self.chosen(index, running=False)
        assert not attempt.is_wanted()
        assert attempt.log("late\n", len(modelled.log)).status_code == 410
        attempt.report(outcome, expect=204 if modelled.status == "reported" else 410)

    @precondition(lambda self: self.build.running)
    @rule(seconds=st.sampled_from([60, model.LEASE, model.LEASE + 1]), rounds=st.integers(1, 4), beating=ANY)
    def time_passes(self, seconds, rounds, beating):
        """The bits of `beating` say which attempts send heartbeats."""
        for _ in range(rounds):
            for index in range(len(self.build.running)):
                if beating >> index & 1:
                    attempt, modelled = self.chosen(index, running=True)
                    assert attempt.is_wanted()
                    modelled.lease = model.LEASE
            self.pass_time(seconds)

    @precondition(lambda self: self.build.running)
    @rule(index=st.integers(0, 1))
    def a_runner_restarts(self, index):
        self.runners[index].hello()
        for attempt in self.build.running:
            if attempt.runner is self.runners[index]:
                attempt.lose()

    @rule(seconds=st.sampled_from([1, 2 * model.LEASE]))
    def the_service_restarts(self, seconds):
        self.pass_time(seconds, is_outage=True)

    @invariant()
    def all_is_as_in_the_model(self):
        self.each_ending_and_each_refusal_is_told_once(self.world.replies())
        self.builds_and_stages_agree(self.get(f"/repos/{REPO}/pulls/1/builds").json()["items"])
        self.statuses_show_each_commits_last_build()

    def get(self, path, **params):
        return self.world.http.get(f"/api/v1{path}", params=params, headers=self.world.reader)

    def builds_and_stages_agree(self, builds):
        def expected(build):
            last = {attempt.stage: len(attempt.log) for attempt in build.attempts}
            tries = [attempt.stage for attempt in build.attempts]
            stages = [(name, now, tries.count(name), last.get(name, 0)) for name, now in build.stages.items()]
            return build.sha, build.status, stages

        def seen(build):
            stages = [
                (
                    s["name"],
                    s["status"],
                    *((0, 0) if s["reason"] == "reused" else (s["attempts"], s["log_size"])),
                )
                for s in build["stages"]
            ]
            return build["sha"], (build["status"], build["reason"]), stages

        assert list(map(seen, builds)) == list(map(expected, self.builds))

    def each_ending_and_each_refusal_is_told_once(self, replies):
        for reply in replies:
            if reply.startswith("Commit ID:"):
                self.results.append(status_of(reply))
            else:
                assert self.refusals, reply
                assert reply.startswith(self.refusals.pop())
        assert not self.refusals
        assert self.results == [
            (number, LINES.get(build.ending[0]) or f"❌ CI test failed in Stage [{build.failed_stage}].")
            for number, build in enumerate(self.builds, 1)
            if build.ending
        ]

    def statuses_show_each_commits_last_build(self):
        for sha, build in {build.sha: build for build in self.builds}.items():
            due = {"dgl-bot/ci": build.status[0]} | {f"dgl-bot/ci/{n}": s for n, s in build.stages.items()}
            assert self.world.github.statuses(sha) == {key: STATES.get(s, "error") for key, s in due.items()}


def explore(folder, database, examples):
    limits = settings(
        max_examples=examples,
        stateful_step_count=25,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Life(folder, database), settings=limits)


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_builds_life_follows_the_model(tmp_path, database):
    explore(tmp_path, database, 6)


@pytest.mark.thorough
def test_a_builds_life_follows_the_model_at_length(tmp_path, database):
    explore(tmp_path, database, 60)
