"""A full disk, and what a kill leaves behind."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.service.world import ONE_STAGE, REPO

SUCCEEDED = "✅ CI test succeeded."


@pytest.fixture
def database():
    return "sqlite"


@pytest.mark.parametrize(
    ("verb", "words", "free"),
    [("commit-tree", "fatal: write error: No space left on device", 2**30), ("merge-tree", "", 0)],
)
def test_a_command_waits_out_a_full_disk_whatever_git_says_of_it(world, monkeypatch, verb, words, free):
    pull = world.start(ONE_STAGE).built_pull()
    world.github.repository.commit("main", {"README.md": "two\n"})
    failing, real = world.folder / "git", shutil.which("git")
    failing.write_text(f'#!/bin/sh\ncase "$*" in *{verb}*) echo "{words}" >&2; exit 1;; esac; {real} "$@"')
    failing.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(world.folder), prepend=os.pathsep)
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
        world.say(pull, "developer", "@dgl-bot ci")
        world.wait(600)
        assert (world.replies(), len(world.builds(pull))) == ([], 1)
    world.wait(60)
    world.runner.finish_all()
    assert world.results() == [(2, SUCCEEDED)]


def test_a_runner_is_told_to_try_again_while_the_disk_is_full(world, monkeypatch):
    def write(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    world.start(ONE_STAGE).open_pull()
    attempt = world.runner.claim()
    with monkeypatch.context() as patch:
        patch.setattr(world.bot.blobs, "write", write)
        reply = attempt.call("PUT", "artifacts", content=b"archive")
    assert (reply.status_code, reply.json()["error"]["code"]) == (503, "unavailable")
    assert attempt.call("PUT", "artifacts", content=b"archive").status_code == 204


def test_a_line_that_the_services_log_has_no_room_for_stops_nothing():
    script = """
import os, structlog
from dgl_bot.config.settings import Settings
from dgl_bot.telemetry.log import configure
configure(Settings())
structlog.get_logger().warning("not done")
os._exit(0)
"""
    with Path("/dev/full").open("w") as full:
        assert subprocess.run([sys.executable, "-c", script], stderr=full).returncode == 0


def test_the_locks_of_a_git_that_was_killed_with_the_service_hold_nothing_up(world):
    pull = world.start(ONE_STAGE).built_pull()
    for name in (f"refs/heads/change-{pull.number}", "packed-refs"):
        (world.bot.mirrors[REPO].path / f"{name}.lock").touch()
    world.restart()
    pull.push()
    world.runner.finish_all()
    assert world.results() == [(2, SUCCEEDED)]
