"""What some tests need beyond Python packages. A newcomer gets a skip that says so; CI gets a failure."""

import os
import time
from pathlib import Path

import pytest


def lacking(reason):
    if os.environ.get("DGL_BOT_TEST_STRICT"):
        pytest.fail(reason)
    pytest.skip(reason)


def has_public_data():
    """Other projects' example files, which are not part of this repository."""
    return bool(os.environ.get("DGL_BOT_TEST_DATA"))


def public_data(name):
    if not has_public_data():
        pytest.skip(f"set DGL_BOT_TEST_DATA to a folder that holds {name} (see CONTRIBUTING.md)")
    if not (path := Path(os.environ["DGL_BOT_TEST_DATA"], name).resolve()).exists():
        pytest.fail(f"DGL_BOT_TEST_DATA is set, but there is no {path}")
    return path


def eventually(condition, what, patience=120, pause=0.05):
    """Waits for a true value, and returns it."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(pause)
    return value
