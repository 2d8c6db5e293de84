"""The keys that stages and suites share."""

import re
from pathlib import PurePosixPath, PureWindowsPath
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_validator,
)

from dgl_bot.config.fields import (
    Duration,
    Env,
    Labels,
    OneOrMany,
    Section,
    Texts,
    problem,
)
from dgl_runner.text import parse_size

MAX_CACHED_FOLDERS = 20


def _inside_checkout(path: str) -> str:
    portable = path.replace("\\", "/")
    if not path or PureWindowsPath(path).anchor or ".." in PurePosixPath(portable).parts:
        raise ValueError("expected a path from the repository's root, without `..`")
    return portable


def _image(given: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._/:@-]{0,511}", given.strip()):
        raise ValueError("expected an image such as python:3.12 or registry.example.org/lab/ci:1")
    return given.strip()


def _user(given: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}(:\w[\w.-]{0,63})?", given.strip(), re.ASCII):
        raise ValueError("expected a user of the image, such as root, 1000 or 1000:1000")
    return given.strip()


def _shm_size(given: Any) -> int:
    if not 2**20 <= (size := parse_size(str(given))) <= 2**40:
        raise ValueError("expected a size between 1MB and 1TB")
    return size


def _cached_folder(path: str) -> str:
    parts = PurePosixPath(path).parts
    if not parts or parts[0].lower() == ".git" or re.search(r"[*?]", path):
        raise ValueError("expected one folder by its name, which is neither the root nor `.git`")
    return "/".join(parts)


RepoPath = Annotated[str, AfterValidator(_inside_checkout)]
Paths = Annotated[list[RepoPath], OneOrMany]


class Runnable(Section):
    run: Texts = Field(default=[])
    """Commands, one shell each, stopping at a failure."""
    junit: Paths = Field(default=[])
    """JUnit files, folders or globs to read the tests from."""
    setup: Texts = Field(default=[])
    """Commands that run first."""
    env: Env = Field(default={})
    """Variables. `${NAME}` expands."""
    venv: bool = False
    """Gives it a new virtual environment, first on PATH."""
    shell: str | None = None
    """What runs each command. Default: `sh -e`, or `cmd` on Windows."""
    timeout: Duration | None = None
    """Past it, the stage fails. In a benchmark suite, it limits each step of one benchmark."""
    runs_on: Labels = Field(default=[])
    """The labels that a runner must all have."""
    image: Annotated[str, AfterValidator(_image)] | None = None
    """A Docker image to run in."""
    shm_size: Annotated[int, BeforeValidator(_shm_size)] | None = None
    """The size of the container's /dev/shm, such as 4GB."""
    user: Annotated[str, AfterValidator(_user)] | None = None
    """The container's user, such as root. Default: the runner's."""
    network: bool = True
    """With false, it runs without a network."""
    cache: Annotated[list[Annotated[RepoPath, AfterValidator(_cached_folder)]], OneOrMany] = Field(
        default=[], max_length=MAX_CACHED_FOLDERS
    )
    """Folders of the workspace to keep for later builds."""

    @model_validator(mode="after")
    def _keys_fit_image(self) -> Self:
        for key in ("shm_size", "user"):
            if getattr(self, key) and not self.image:
                raise problem("this key needs `image`", key)
        return self
