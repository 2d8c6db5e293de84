"""What a comment can ask for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

from dgl_bot.commands.words import Word


@dataclass(frozen=True)
class Ci:
    verb: ClassVar = "ci"
    sha: str | None = None


@dataclass(frozen=True)
class Run:
    verb: ClassVar = "run"
    instance: str
    tests: tuple[str, ...] = ("all",)
    branch: str | None = None


@dataclass(frozen=True)
class Bench:
    verb: ClassVar = "bench"
    instance: str = "cpu"
    tests: tuple[str, ...] = ("all",)


@dataclass(frozen=True)
class Bisect:
    verb: ClassVar = "bisect"
    instance: str
    tests: tuple[str, ...]
    branch: str | None = None


@dataclass(frozen=True)
class Accept:
    verb: ClassVar = "accept"
    tests: tuple[str, ...]


@dataclass(frozen=True)
class Retry:
    verb: ClassVar = "retry"


@dataclass(frozen=True)
class Cancel:
    verb: ClassVar = "cancel"
    build: int | None = None


@dataclass(frozen=True)
class Bare:
    """Any command that takes no arguments and starts no build."""

    verb: str


Problem = Literal[
    "unknown_verb",
    "in_backticks",
    "no_instance",
    "no_tests",
    "extra_words",
    "open_quote",
    "bad_sha",
    "bad_build",
    "long_line",
    "long_comment",
    "many_commands",
]


@dataclass(frozen=True)
class Invalid:
    """A line that was meant as a command and is not one."""

    problem: Problem
    word: str = ""
    """The text at fault."""
    verb: str = ""
    """The command that was probably meant."""


Command = Ci | Run | Bench | Bisect | Accept | Retry | Cancel | Bare
Parsed = Command | Invalid


@dataclass(frozen=True)
class Syntax:
    """How one command is written."""

    verb: str
    usage: str = ""
    """A word for each argument, as `help` shows them."""
    read: Callable[[list[Word]], Parsed] | None = None
    """Makes the command of its arguments. Without it, the command is `Bare`."""
    mistaken_for: tuple[str, ...] = ()
    """Words that people write when they mean this command. They get "did you mean"."""
    is_noun: bool = False
    """Several words after it are a remark, as in "status page looks odd"."""
    ignores_extra_words: bool = False

    @property
    def most_words(self) -> int:
        return len(self.usage.split())
