"""Two pull requests of DGL, with the outcomes that its Jenkins bot reported, build by build."""

from pathlib import Path

from tests.service.world import status_of

STAGES = {
    "L": "Lint Check",
    "C": "Torch CPU Unit test",
    "W": "Torch CPU (Win64) Unit test",
    "G": "Torch GPU Unit test",
}
LINES = {
    "L": "❌ CI test failed in Stage [Lint Check].",
    "C": "❌ CI test failed in Stage [Torch CPU Unit test].",
    "W": "❌ CI test failed in Stage [Torch CPU (Win64) Unit test].",
    "G": "❌ CI test failed in Stage [Torch GPU Unit test].",
    "O": "⚪️ CI test cancelled due to overrun.",
    "S": "✅ CI test succeeded.",
}


def replay(world, outcomes, by_mention=None):
    world.start((Path(__file__).parents[3] / ".dgl-bot.yml").read_text(encoding="utf-8"))
    runners = [world.runner, world.add_runner("gpu"), world.add_runner("win64")]
    pull = world.open_pull()
    commits = []
    for number, outcome in enumerate(outcomes, 1):
        world.wait(60)
        if number == by_mention:
            world.say(pull, "developer", "@dgl-bot")
        elif number > 1:
            pull.push()
        commits.append(pull.sha)
        if outcome == "O":
            assert world.runner.claim()
        else:
            for runner in runners:
                runner.finish_all(failing=[STAGES.get(outcome)])
    comments = world.replies()
    assert [status_of(comment) for comment in comments] == [(n, LINES[o]) for n, o in enumerate(outcomes, 1)]
    assert [comment.split("\n")[0] for comment in comments] == [f"Commit ID: {sha}" for sha in commits]
    assert not any("pending" in world.github.statuses(sha).values() for sha in commits)
    return commits


def test_six_builds(world):
    assert len(set(replay(world, "OCWSOS"))) == 6


def test_thirteen_builds_with_a_bare_mention(world):
    commits = replay(world, "LLWLLOOWOGLSS", by_mention=9)
    assert commits[7] == commits[8]
    assert len(set(commits)) == 12
