"""The events of GitHub Actions, for the fake GitHub."""

import io
import json
import zipfile

from tests.support.github import TOKEN

ACCOUNT = "github-actions[bot]"


def as_a_workflow(hub):
    """From now on the token is a workflow's own, which belongs to no user."""
    hub.tokens[TOKEN] = (ACCOUNT, hub.tokens[TOKEN][1])
    return hub


def pull_event(pull, action="opened"):
    return {
        "action": action,
        "number": pull.number,
        "pull_request": pull.json(),
        "repository": pull.hub.repository_json(),
    }


def run_event(pull, run_id=7, conclusion="success"):
    """As for a fork, it lists no pull request."""
    run = {"id": run_id, "run_number": 1, "name": "Benchmarks", "event": "pull_request", "pull_requests": []}
    run |= {"head_sha": pull.sha, "head_branch": f"change-{pull.number}", "conclusion": conclusion}
    run |= {"head_repository": pull.hub.repository_json(pull.fork_owner), "actor": {"login": pull.author}}
    return {"action": "completed", "workflow_run": run, "repository": pull.hub.repository_json()}


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, str | bytes) else json.dumps(content))
    return packed.getvalue()


def comments(pull):
    return [each.body for each in pull.hub.comments if (each.number, each.author) == (pull.number, ACCOUNT)]
