"""The action in the workflow that comments for a fork. It may write, and the artifact is the author's work.

So the pull request comes from the event, and the artifact gives only figures, and names to show as text.
"""

import tempfile
import zipfile
import zlib
from contextlib import closing
from itertools import islice
from typing import Any

from pydantic import ValidationError

from dgl_bot.forges.protocol import PullRequest
from dgl_bot.tools.action import output
from dgl_bot.tools.action.forge import Forge
from dgl_bot.tools.action.workflow import ARTIFACT_PREFIX, ActionError, Workflow
from dgl_bot.tools.compare.report import Comparison, Places

FILE_NAME = "comparison.json"
MAX_ARTIFACTS = 10
MAX_ARTIFACT_BYTES = 64 * 2**20
MAX_FILE_BYTES = 32 * 2**20
_BY_THE_AUTHOR = "The pull request's own workflow has measured this."


def comment(workflow: Workflow) -> None:
    run = workflow.event["workflow_run"]
    if run["event"] != "pull_request":
        output.say("That run was not for a pull request.")
        return
    with closing(Forge(workflow)) as forge:
        if not (pulls := [pull for pull in forge.open_pulls() if _is_of(run, pull, workflow.repository)]):
            output.say("No open pull request has that run's commit as its head.")
            return
        own = (each for each in forge.artifacts(run["id"]) if each["name"].startswith(ARTIFACT_PREFIX))
        for artifact in islice(sorted(own, key=lambda each: each["name"]), MAX_ARTIFACTS):
            found = _read(forge, artifact["id"])
            # One branch may be proposed for several, and each has its own run.
            for pull in [each for each in pulls if each.base_ref == found.base_ref or not pulls[1:]][:1]:
                found.sha, found.base_ref, found.number = pull.head_sha, pull.base_ref, run["run_number"]
                page = workflow.page_of(run["id"])
                text = f"{found.markdown(Places(page, page))}\n\n{_BY_THE_AUTHOR}"
                forge.keep_comment(pull.number, run["name"], artifact["name"], text)
                output.say(f"Commented on pull request {pull.number}.")


def _is_of(run: dict[str, Any], pull: PullRequest, repository: str) -> bool:
    """The event's own list of pull requests is empty for a fork."""
    owner = repository.partition("/")[0] if pull.fork_owner is None else pull.fork_owner
    source = (run.get("head_repository") or {}).get("full_name", "/").partition("/")[0]
    return (pull.head_sha, pull.head_ref, owner.lower()) == (
        run["head_sha"],
        run["head_branch"],
        source.lower(),
    )


def _read(forge: Forge, artifact_id: int) -> Comparison:
    """Nothing is unpacked, and no error repeats what the file holds."""
    with tempfile.TemporaryFile() as file:
        forge.download(artifact_id, file, MAX_ARTIFACT_BYTES)
        try:
            with zipfile.ZipFile(file) as archive:
                # Python unpacks the other methods without a bound.
                if archive.getinfo(FILE_NAME).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise zipfile.BadZipFile
                with archive.open(FILE_NAME) as inner:
                    data = inner.read(MAX_FILE_BYTES + 1)
        except (zipfile.BadZipFile, KeyError, RuntimeError, EOFError, zlib.error):
            raise ActionError(f"The artifact is no zip file with a `{FILE_NAME}` at its top.") from None
    if len(data) > MAX_FILE_BYTES:
        raise ActionError(f"The artifact's `{FILE_NAME}` is over the limit of {MAX_FILE_BYTES // 2**20} MiB.")
    try:
        return Comparison.model_validate_json(data)
    except ValidationError:
        raise ActionError(
            f"The artifact's `{FILE_NAME}` is not what this version writes. Use the same in both workflows."
        ) from None
