"""What a workflow tells its steps: in variables, and in the file of its event."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

ARTIFACT_PREFIX = "dgl-bot"


class ActionError(Exception):
    pass


@dataclass(frozen=True)
class Workflow:
    event_name: str
    event: dict[str, Any]
    repository: str
    server: str
    api: str
    name: str
    job: str
    """With its cell of a matrix."""
    run_id: str
    run_number: int
    temp: Path
    token: str = field(repr=False)

    @classmethod
    def read(cls) -> Self:
        """The token leaves the variables, which the benchmarks inherit."""
        env, token = os.environ, os.environ.pop("DGL_ACTION_TOKEN", "")
        cell = json.loads(env.get("DGL_ACTION_MATRIX") or "{}") or {}
        try:
            return cls(
                event_name=env["GITHUB_EVENT_NAME"],
                event=json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes()),
                repository=env["GITHUB_REPOSITORY"],
                server=env["GITHUB_SERVER_URL"].rstrip("/"),
                api=env["GITHUB_API_URL"],
                name=env["GITHUB_WORKFLOW"],
                job=env["GITHUB_JOB"] + (f" ({', '.join(map(str, cell.values()))})" if cell else ""),
                run_id=env["GITHUB_RUN_ID"],
                run_number=int(env["GITHUB_RUN_NUMBER"]),
                temp=Path(env["RUNNER_TEMP"]),
                token=token,
            )
        except KeyError as error:
            raise ActionError(
                f"This runs only in a workflow, and {error} is not set. Use `compare`."
            ) from None

    @property
    def home(self) -> str:
        return f"{self.server}/{self.repository}"

    def page_of(self, run_id: object) -> str:
        return f"{self.home}/actions/runs/{run_id}"

    def artifact(self, *distinct: str) -> str:
        """A name that no other job of the workflow has."""
        return f"{ARTIFACT_PREFIX}-{digest(self.job, *distinct)[:8]}"


def digest(*texts: str) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:32]
