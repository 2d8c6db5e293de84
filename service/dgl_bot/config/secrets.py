"""The `secrets` of the server's settings."""

import re
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr

from dgl_bot.config.fields import AnyCase, Section
from dgl_bot.config.globs import Branches, Tags, has_ref
from dgl_bot.config.lists import Words

MAX_SECRETS = 200
MIN_VALUE_CHARS = 4
MAX_VALUE_BYTES = 30_000
"""Windows holds 32,767 characters in a variable."""


def _name(given: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,127}", given):
        raise ValueError("a secret's name is a variable's: up to 128 letters, digits and underscores")
    return given


def _value(given: SecretStr) -> SecretStr:
    text = given.get_secret_value()
    if len(text.strip()) < MIN_VALUE_CHARS:
        raise ValueError(
            f"a secret has at least {MIN_VALUE_CHARS} characters, or masking it would garble logs"
        )
    if "\0" in text or re.search("[\ud800-\udfff]", text) or len(text.encode()) > MAX_VALUE_BYTES:
        raise ValueError(f"a secret is at most {MAX_VALUE_BYTES:,} bytes of UTF-8 text, without NUL")
    return given


def _repository(name: str) -> str:
    if not re.fullmatch(r"[\w.*-]+/[\w.*-]+|\*", name, re.ASCII):
        raise ValueError("expected a repository's name as owner/name, or a pattern such as owner/*")
    return name


SecretName = Annotated[str, AfterValidator(_name)]


class Secret(Section):
    value: Annotated[SecretStr, AfterValidator(_value)]
    """The secret itself, usually as ${VARIABLE}."""
    repositories: Annotated[list[Annotated[str, AfterValidator(_repository), AnyCase]], Words] = Field(
        min_length=1
    )
    """The repositories whose stages may ask for it. `*` stands for any text."""
    branches: Branches = Field(default=[])
    """The branches that get it. A pull request needs its own and its target. Default: the default branch."""
    tags: Tags = Field(default=[])
    """The tags that get it. With these alone, no branch does."""

    def covers_repository(self, repo: str) -> bool:
        return any(fnmatchcase(repo, pattern) for pattern in self.repositories)

    def covers_branch(self, branch: str) -> bool:
        return has_ref(self.branches, branch)


Secrets = Annotated[dict[SecretName, Secret], Field(max_length=MAX_SECRETS)]
