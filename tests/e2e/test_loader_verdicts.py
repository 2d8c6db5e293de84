"""The real loader, its real suites, the service and a runner: a slowdown, a shifted stream, a bisection."""

import re

import httpx
import pytest

from dgl_bot.git import git
from dgl_bot.tools.demo.project import BASE, BRANCH, Project
from tests.support.prerequisites import eventually

pytestmark = pytest.mark.thorough
PULL = "/repos/me/loader/pulls"


def commit(project, name, change):
    file = project.path / name
    file.write_text(change(file.read_text()))
    project.commit(f"Change {file.name}")


def test_a_planted_slowdown_is_explained_and_traced_and_an_extra_draw_is_noticed(deployment, tmp_path):
    project = Project(tmp_path / "loader")
    gather = "loader/boltpipe/_kernels/gather.py"
    for number in range(1, 17):
        if number == 1:  # No CI is wanted here.
            commit(
                project, ".dgl-bot.yml", lambda text: re.sub(r"(?s)\nstages:.*\nsuites:", "\nsuites:", text)
            )
        elif number == 3:
            commit(
                project,
                "loader/boltpipe/_kernels/picks.py",
                lambda text: text.replace("counter + j)", "counter + j + 1)"),
            )
        elif number == 7:  # the first that the search tries
            commit(project, gather, lambda text: text + "broken(\n")
        elif number == 9:
            commit(project, gather, lambda text: text.removesuffix("broken(\n"))
        elif number == 11:
            project.slow_down()
            guilty = git(project.path, "rev-parse", "HEAD")
        else:
            commit(project, "loader/boltpipe/__init__.py", lambda text: text + "# A remark.\n")

    deployment.configure(repositories={"me/loader": {"forge": "local", "path": str(project.path)}})
    headers = {"Authorization": f"Bearer {deployment.token('--role', 'admin')}"}
    deployment.serve()
    deployment.start_runner()
    with httpx.Client(base_url=f"{deployment.url}/api/v1", headers=headers, timeout=60) as http:
        http.post(PULL, json={"head": BRANCH, "base": BASE}).raise_for_status()

        def answer(command, number):
            http.post(f"{PULL}/1/comments", json={"body": command}).raise_for_status()

            def result():
                thread = http.get(f"{PULL}/1/comments").json()["items"]
                return next((c["body"] for c in thread if f"Build ID: {number}\n" in c["body"]), None)

            print(comment := eventually(result, command, patience=800))
            return comment

        comment = answer("@dgl-bot run cpu kernel", 1)
        assert re.search(
            r"test_gather_features` grew, .*\n\n- `gather_rows` \(`loader/.*/gather.py:\d+`\)", comment
        )
        assert "**The results changed:** `kernel.test_kernels.test_pick_neighbors`. " in comment
        comment = answer("@dgl-bot bisect cpu gather_features", 2)
        assert f"got slower in commit `{guilty}`" in comment
        assert "does not run; stepped over" in comment
        assert "confirms it" in comment
