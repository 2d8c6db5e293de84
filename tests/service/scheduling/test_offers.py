"""No runner, and no kind of job, can starve or fail the rest."""

import uuid

from dgl_bot.reports.waits import RESTING
from tests.service.world import ONE_STAGE, benchmark

SUITE = "suites: {kernel: {kind: pytest-benchmark, path: perf}}\n"


def stages(count):
    return "stages:\n" + "".join(f"  - {{name: S{number}, run: x}}\n" for number in range(count))


def test_a_runner_that_always_fails_rests_and_ends_no_build(world):
    good, bad = world.start(ONE_STAGE).runner, world.add_runner()
    pulls = [world.open_pull() for _ in range(5)]
    held, lost, said = good.claim(), 0, set()
    for _ in range(15):
        world.wait(60)
        while attempt := bad.claim():
            attempt.report("abandoned", message="The checkout failed.")
            lost += 1
        said.add(world.get("/runners")["items"][1]["paused"])
    assert 3 < lost <= 10
    assert RESTING in said
    held.report()
    good.finish_all()
    world.replies()
    assert {world.builds(pull)[-1]["status"] for pull in pulls} == {"succeeded"}


def test_a_lost_job_goes_to_another_runner_and_holds_up_none_behind_it(world):
    first, _ = world.start(stages(2)).runner, world.add_runner()
    world.open_pull()
    first.claim().report("abandoned")
    assert (first.claim().stage, first.claim()) == ("S1", None)
    world.wait(30)
    first.claim().report("abandoned")
    world.wait(300)
    assert first.claim() is None


def busy_claim(runner):
    reply = runner._post("claim", runner_id=runner.id, claim_id=uuid.uuid4().hex, wait=0, busy=True)
    return reply.status_code == 200


def test_one_runner_alone_is_cleared_for_a_comparison(world):
    runners = [world.start(stages(3) + SUITE).runner, world.add_runner(), world.add_runner()]
    pull = world.open_pull()
    assert all(runner.claim() for runner in runners)
    world.say(pull, "maintainer", "@dgl-bot run cpu kernel")
    world.reply()
    world.open_pull()
    assert list(map(busy_claim, runners)) == [False, True, True]


def test_a_build_waits_for_one_comparison_and_not_for_one_at_each_stage(world):
    pulls = [world.start(stages(3) + SUITE).built_pull(), world.built_pull(), world.built_pull()]
    for pull in pulls:
        world.say(pull, "maintainer", "@dgl-bot run cpu kernel")
    world.replies()
    world.open_pull()
    order = []
    while attempt := world.runner.claim():
        order.append(attempt.work.kind)
        world.wait(1)
        attempt.report(benchmarks=[benchmark("kernel.a", "unchanged")])
        if len(order) == 3:
            pulls[0].push()
    world.replies()
    assert order[:5] == ["benchmarks", "stage", "stage", "stage", "benchmarks"]
