"""Finds the runner's token."""

import logging
import re
import time
from pathlib import Path

from dgl_runner import system
from dgl_runner.text import decode
from dgl_runner.workspace.variables import TOKEN_VARIABLE

MAX_TOKEN_BYTES = 4096

_log = logging.getLogger(__name__)


class TokenError(Exception):
    pass


def take_token(file: Path | None) -> str:
    """The token, from `file` if one is named. No process started afterwards inherits the variable."""
    text = system.take_variable(TOKEN_VARIABLE)
    if file is not None:
        text = _wait_for(file)
    token = text.strip()
    if not token:
        raise TokenError(
            f"No token. Set {TOKEN_VARIABLE} or give --token-file; "
            "`dgl-bot token create --role runner` makes one."
        )
    if len(token) > MAX_TOKEN_BYTES or not re.fullmatch(r"[!-~]+", token):
        raise TokenError(f"{file or TOKEN_VARIABLE} must hold one token and nothing else.")
    return token


def _wait_for(file: Path) -> str:
    """A service that starts beside the runner may not have written the file yet."""
    told = False
    while not (text := _read(file)).strip():
        if not told:
            _log.info("Waiting for a token to appear in %s.", file)
            told = True
        time.sleep(0.1)
    return text


def _read(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_TOKEN_BYTES + 1)
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise TokenError(f"The token file {file} cannot be read: {error.strerror}.") from error
    if len(data) > MAX_TOKEN_BYTES:
        raise TokenError(f"The token file {file} is over the limit of {MAX_TOKEN_BYTES} bytes.")
    try:
        return decode(data)
    except ValueError as error:
        raise TokenError(f"The token file {file} {error}.") from None
