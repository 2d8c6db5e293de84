"""Why a build cannot be planned."""

from collections.abc import Iterator
from contextlib import contextmanager

from dgl_bot.store.models import Build, Reason


class UnbuildableError(Exception):
    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason: Reason = reason


@contextmanager
def errors_into(build: Build) -> Iterator[None]:
    """A build that cannot be planned is still a build: it ends at once as an error, and says why."""
    try:
        yield
    except UnbuildableError as error:
        build.reason, build.message, build.jobs = error.reason, str(error), []


class DeclinedError(Exception):
    """A command that changes nothing. The message is the reply."""


class NotTheHeadError(DeclinedError):
    """The commit that was named is not the head. Right after a push, it may be in a moment."""
