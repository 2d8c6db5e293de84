"""A stage of the pipeline file."""

import unicodedata
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ModelWrapValidatorHandler, PrivateAttr, model_validator

from dgl_bot.config import matrix
from dgl_bot.config.fields import AnyCase, Labels, OneOrMany, Texts
from dgl_bot.config.globs import Files
from dgl_bot.config.lists import Words
from dgl_bot.config.path_filter import Patterns
from dgl_bot.config.pull_requests import forge_label
from dgl_bot.config.runnable import Runnable
from dgl_bot.config.secrets import MAX_SECRETS, SecretName
from dgl_bot.config.variables import refuse_expressions
from dgl_runner.protocol import MAX_GPUS

Event = Literal["pull_request", "push", "tag", "schedule", "manual"]


def tidy_name(given: str) -> str:
    return " ".join(unicodedata.normalize("NFC", given).split())  # macOS may store é as two characters


def _stage_name(given: str) -> str:
    refuse_expressions(name := tidy_name(given))
    if not 0 < len(name) <= 100 or not name.replace("\u200d", "").isprintable():  # emoji have joiners
        raise ValueError("a stage's name is 1 to 100 printable characters, with the values of its matrix")
    return name


class Stage(Runnable):
    name: Annotated[str, AfterValidator(_stage_name)]
    """The stage's name in reports and statuses."""
    run: Texts = Field(min_length=1)
    """Commands, one shell each, stopping at a failure."""
    runs_on: Labels = Field(default=["cpu"], min_length=1)
    """The labels that a runner must all have."""
    gpus: int | None = Field(default=None, ge=0, le=MAX_GPUS)
    """How many GPUs it gets."""
    needs: Annotated[list[str], OneOrMany] = Field(default=[])
    """Stages that must pass first."""
    always: bool = False
    """Runs it also after what it needs has failed, but not after a cancellation."""
    allow_failure: bool = False
    """Its failure is shown, and fails nothing."""
    optional: bool = False
    """Skips the stage if no runner offers its labels."""
    when: Annotated[list[Annotated[Event, AnyCase]], Words] = Field(
        default=["pull_request", "push", "manual"], min_length=1
    )
    """The kinds of build that run it."""
    label: Annotated[str, AfterValidator(forge_label)] | None = None
    """A pull request must have this label. Adding it starts a build."""
    paths: Patterns = Field(default=[])
    """Runs the stage only if the pull request changes a matching file."""
    artifacts: Files = Field(default=[])
    """Files, folders or globs to keep, and to hand to the stages that need this one."""
    secrets: Annotated[list[SecretName], Words] = Field(default=[], max_length=MAX_SECRETS)
    """Secrets of the service's settings, to be set as variables."""
    matrix: dict[str, Any] | None = None
    """Names, each with a list of values. The stage runs for each combination, with MATRIX_NAME set."""

    _cells: tuple[tuple["Stage", dict[str, str]], ...] = PrivateAttr(default=())
    _group: str = PrivateAttr(default="")

    @model_validator(mode="wrap")
    @classmethod
    def _for_each_cell(cls, given: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        keys = {key.lower(): value for key, value in given.items()} if isinstance(given, dict) else {}
        if keys.get("matrix") is None:
            return handler(given)
        values = matrix.cells_of(keys["matrix"])
        cells = [handler(filled) for filled in matrix.filled_in(given, values)]
        whole = cells[0].model_copy()
        whole._cells, whole._group = tuple(zip(cells, values, strict=True)), tidy_name(keys["name"])
        return whole

    @property
    def title(self) -> str:
        """Its name as the file has it, without a cell's values."""
        return self._group or self.name

    def cells(self) -> Collection[tuple["Stage", dict[str, str]]]:
        """Each with its variables. Without a matrix, the stage itself."""
        return self._cells or [(self, {})]

    @property
    def runner_labels(self) -> list[str]:
        if not self.gpus:
            return sorted(set(self.runs_on))
        return sorted({"gpu", *(self.runs_on if "runs_on" in self.model_fields_set else ())})
