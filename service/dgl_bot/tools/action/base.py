"""Finds the commit to compare with, and fetches it into a checkout that has only one."""

import base64
from dataclasses import dataclass
from pathlib import Path

from dgl_bot.forges.protocol import NO_COMMIT
from dgl_bot.git import GitError, git
from dgl_bot.tools.action.workflow import ActionError, Workflow
from dgl_bot.tools.compare.revisions import Revisions

_DEPTHS = (50, 1000, 2**31 - 1)
_OF_THE_DEFAULT_BRANCH = ("pull_request_target", "issue_comment")


@dataclass(frozen=True)
class _Checkout:
    root: Path
    workflow: Workflow

    def fetch(self, depth: int, *wanted: str) -> None:
        """A checkout that has its history keeps it."""
        is_shallow = git(self.root, "rev-parse", "--is-shallow-repository") == "true"
        options = ("--quiet", "--no-tags", "--no-recurse-submodules", *[f"--depth={depth}"] * is_shallow)
        git(self.root, "fetch", *options, "--", "origin", *wanted, config=self._credentials())

    def _credentials(self) -> dict[str, str]:
        """`actions/checkout` leaves its own, unless it is told not to. A second header would be refused."""
        key = f"http.{self.workflow.server}/.extraheader"
        if not self.workflow.token or git(self.root, "config", "--default=", "--get", key):
            return {}
        encoded = base64.b64encode(f"x-access-token:{self.workflow.token}".encode()).decode()
        return {key: f"Authorization: Basic {encoded}"}

    def obtain(self, sha: str) -> str:
        try:
            git(self.root, "cat-file", "-e", f"{sha}^{{commit}}")
        except GitError:
            self.fetch(1, sha)
        return sha

    def parents(self, sha: str) -> list[str]:
        """From the commit itself: at the edge of a shallow clone, git otherwise says that there are none."""
        header = git(self.root, "cat-file", "commit", sha).partition("\n\n")[0]
        return [line.removeprefix("parent ") for line in header.split("\n") if line.startswith("parent ")]

    def merge_base(self, branch: str, sha: str) -> str:
        ref = f"refs/remotes/origin/{branch}"
        for depth in _DEPTHS:
            self.fetch(depth, f"+refs/heads/{branch}:{ref}", sha)
            try:
                shared = git(self.root, "merge-base", ref, sha)
            except GitError as error:
                if not error.is_an_answer:
                    raise
                continue
            # Where either side is cut off above it, a later one may lie hidden.
            above = git(self.root, "rev-list", "--max-parents=0", ref, sha, f"^{shared}").split()
            if not any(map(self.parents, above)):
                return shared
        raise ActionError(f"This commit shares no history with `{branch}`.")


def find(root: Path, workflow: Workflow) -> tuple[Revisions, str]:
    """The two sides, and the author's own commit, of which the head may be a merge."""
    checkout, event, tested = _Checkout(root, workflow), workflow.event, git(root, "rev-parse", "HEAD")
    parents = checkout.parents(tested)
    if workflow.event_name in _OF_THE_DEFAULT_BRANCH:
        raise ActionError(
            f"On `{workflow.event_name}`, a fork's code would get the secrets. Use `pull_request`."
        )
    if pull := event.get("pull_request"):
        own, branch = pull["head"]["sha"], pull["base"]["ref"]
        if parents[1:] == [own]:  # The event's own idea of the base may be older than this merge.
            return Revisions(checkout.obtain(parents[0]), tested, branch), own
        if (shared := checkout.merge_base(branch, tested)) == tested:
            raise ActionError(
                f"The checkout is `{branch}` itself, and not the pull request. Give it no `ref`."
            )
        return Revisions(shared, tested, branch), tested
    if group := event.get("merge_group"):
        branch = group["base_ref"].removeprefix("refs/heads/")
        return Revisions(checkout.obtain(group["base_sha"]), tested, branch), tested
    default = event.get("repository", {}).get("default_branch") or _default_branch(checkout)
    is_a_push = event.get("ref") == f"refs/heads/{default}" and event.get("before", NO_COMMIT) != NO_COMMIT
    if is_a_push and not event.get("forced"):
        return Revisions(checkout.obtain(event["before"]), tested, default), tested
    if (shared := checkout.merge_base(default, tested)) == tested:
        if not parents:
            raise ActionError(
                "This is the repository's first commit, so there is nothing to compare it with."
            )
        shared = checkout.obtain(parents[0])
    return Revisions(shared, tested, default), tested


def _default_branch(checkout: _Checkout) -> str:
    """The event of a schedule may not name it, and runs there."""
    return git(checkout.root, "branch", "--show-current") or "main"
