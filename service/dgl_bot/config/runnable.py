"""The keys that stages and suites share."""

import re
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from dgl_bot.config.fields import (
    Duration,
    Env,
    Labels,
    Section,
    Texts,
    problem,
)
from dgl_bot.config.globs import Files, inside_checkout, of_files
from dgl_bot.config.lists import Items, each_to_several
from dgl_bot.config.variables import refuse_expressions
from dgl_runner.text import parse_size

MAX_CACHED_FOLDERS = 20


def _image(given: str) -> str:
    refuse_expressions(given)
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


def _cached_folders(given: str) -> list[str]:
    found = [PurePosixPath(inside_checkout(path)).parts for path in of_files(given.replace("\\", "/"))]
    if any(
        not parts or parts[0].lower() == ".git" or re.search(r"^!|[*?]", "/".join(parts)) for parts in found
    ):
        raise ValueError("expected one folder by its name, which is neither the root nor `.git`")
    return ["/".join(parts) for parts in found]


def _venv(given: Any) -> bool | str:
    with suppress(ValidationError):
        return TypeAdapter(bool).validate_python(given)
    refuse_expressions(str(given))
    if not (found := re.fullmatch(r"(?:python)? ?(3\.[0-9]{1,2}t?)", str(given).strip().lower())):
        raise ValueError("expected true, false, or a version of Python with two numbers, such as 3.12")
    return found[1]


def _shell(given: str) -> str:
    """Actions marks the script's place with `{0}`. Here it always comes last."""
    refuse_expressions(given)
    if "{0}" in (shell := re.sub(r"""\s+(["']?)\{0\}\1\s*$""", "", given)):
        raise ValueError(
            "the script is passed last, so name only the shell and its options, such as `bash -l` or `pwsh`"
        )
    return shell


RepoPath = Annotated[str, AfterValidator(inside_checkout)]


class Runnable(Section):
    run: Texts = Field(default=[])
    """Commands, one shell each, stopping at a failure."""
    junit: Files = Field(default=[])
    """JUnit files, folders or globs to read the tests from."""
    setup: Texts = Field(default=[])
    """Commands that run first."""
    env: Env = Field(default={})
    """Variables. `${NAME}` expands."""
    venv: Annotated[bool | str, PlainValidator(_venv, json_schema_input_type=bool | str)] = False
    """Gives it a new virtual environment, first on PATH: `true`, or a version of Python."""
    submodules: bool | None = None
    """Fetches the submodules first. Default: as at the top level, or else only for a suite of benchmarks."""
    shell: Annotated[str, AfterValidator(_shell)] | None = None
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
    cache: Annotated[list[str], AfterValidator(each_to_several(_cached_folders)), Items] = Field(
        default=[], max_length=MAX_CACHED_FOLDERS
    )
    """Folders of the workspace to keep for later builds."""

    @model_validator(mode="after")
    def _keys_fit_image(self) -> Self:
        for key in ("shm_size", "user"):
            if getattr(self, key) and not self.image:
                raise problem("this key needs `image`", key)
        return self
