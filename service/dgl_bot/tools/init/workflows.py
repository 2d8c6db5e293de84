"""The two workflows of GitHub Actions that `init --actions` writes."""

import json
import re
from contextlib import suppress
from importlib import metadata
from pathlib import PurePosixPath

from dgl_bot.config.pull_requests import MAX_LABEL_CHARS
from dgl_bot.tools.init.checkout import InitError

PLACEHOLDER = "OWNER/dgl-bot@REF"
_FOLDER = PurePosixPath(".github/workflows")

_MEASURING = """\
name: Benchmarks
on:
  pull_request:{types}
permissions: {{}}
jobs:
  benchmarks:{condition}
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write  # A fork's run gets only `read`.
    concurrency:
      group: dgl-bot-${{{{ github.event.pull_request.number }}}}
      cancel-in-progress: true
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false{submodules}
      - uses: {action}
        id: dgl-bot
      - uses: actions/upload-artifact@v6
        if: ${{{{ !cancelled() && steps.dgl-bot.outputs.folder }}}}
        with:
          name: ${{{{ steps.dgl-bot.outputs.artifact }}}}
          path: ${{{{ steps.dgl-bot.outputs.folder }}}}
          overwrite: true
"""
_COMMENTING = """\
# Comments for pull requests whose own run may not. It runs none of their code, so give it no checkout.
name: Benchmarks comment
on:
  workflow_run:
    workflows: [Benchmarks]
    types: [completed]
permissions: {{}}
jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      contains(fromJSON('["success", "failure"]'), github.event.workflow_run.conclusion) &&
      (github.event.workflow_run.head_repository.full_name != github.repository ||
      github.event.workflow_run.actor.login == 'dependabot[bot]')
    runs-on: ubuntu-latest
    permissions:
      actions: read
      pull-requests: write
    steps:
      - uses: {action}
"""


def own_action() -> str:
    """This very version, if pip has installed it from a repository on GitHub."""
    with suppress(metadata.PackageNotFoundError, KeyError, TypeError):
        source = json.loads(metadata.distribution("dgl-bot").read_text("direct_url.json") or "{}")
        if found := re.search(r"[/@]github\.com[/:]([\w.-]+/[\w.-]+?)(\.git)?/?$", source["url"]):
            return f"{found[1]}@{source['vcs_info']['commit_id']}"
    return PLACEHOLDER


def texts(action: str, label: str | None, has_submodules: bool) -> dict[PurePosixPath, str]:
    types = condition = ""
    if label is not None:
        if not label.strip() or not label.isprintable() or "${{" in label or len(label) > MAX_LABEL_CHARS:
            raise InitError(f"A label is 1 to {MAX_LABEL_CHARS} printable characters, without `${{{{`.")
        # Not only when that label is added: a skipped job counts as passed, and would replace a failure.
        quoted = label.strip().replace("'", "''")
        types = "\n    types: [opened, synchronize, reopened, labeled]"
        condition = "\n    if: " + json.dumps(
            f"contains(github.event.pull_request.labels.*.name, '{quoted}')", ensure_ascii=False
        )
    submodules = "\n          submodules: recursive" if has_submodules else ""
    return {
        _FOLDER / "benchmarks.yml": _MEASURING.format(
            action=action, types=types, condition=condition, submodules=submodules
        ),
        _FOLDER / "benchmarks-comment.yml": _COMMENTING.format(action=action),
    }
