"""The fleet's loops in the test's hands."""

from dgl_bot.fleet.loops import BUSY_PAUSE
from tests.service.world import details_of, status_of

SUITES = "suites: {kernel: {kind: pytest-benchmark, path: perf/kernel}}"
COULD_NOT_RUN = "⚠️ Regression test could not run."


def tend(world, seconds=BUSY_PAUSE):
    """Time passes, and then the fleet does all that is due."""
    world.wait(seconds)
    fleet = world.background.fleet
    fleet.plan()
    while fleet.visit_next():
        fleet.plan()


def ask(world, pull, instance):
    world.say(pull, "maintainer", f"@dgl-bot run {instance} kernel")
    assert world.reply().startswith("Started [build ")


def error_of(world):
    """The cause in the one new comment, which ends a run as an error."""
    comment = world.reply()
    assert status_of(comment)[1] == COULD_NOT_RUN
    return details_of(comment).partition("- Head: ")[0].strip()
