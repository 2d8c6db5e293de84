"""What holds for the command line as a whole."""

import subprocess
import sys

import pytest
from typer.testing import CliRunner

from dgl_bot.cli import app

OF_THE_SERVICE = {"alembic", "fastapi", "numpy", "sqlalchemy", "uvicorn"}


@pytest.mark.parametrize("words", ["key rotate", "token revoke 1", "token list", "backup file"])
def test_a_command_in_the_wrong_folder_makes_no_database_to_succeed_on(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(app, words)
    assert (done.exit_code, done.output[:23]) == (1, "there is no database at")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("words", "said", "unneeded"),
    [
        ("--help", "With a running service", {"httpx", "dgl_runner.protocol"}),
        ("parse", '[{"command":"ci"}]', {"httpx", "dgl_runner.protocol"}),
        ("watch 1 --url nowhere", "is not an address", {"dgl_runner.protocol"}),
        ("check", "a valid pipeline", {"httpx"}),
    ],
)
def test_a_light_command_does_not_load_the_service(words, said, unneeded, tmp_path):
    (tmp_path / ".dgl-bot.yml").write_text("stages: [{name: A, run: x}]")
    command = [sys.executable, "-X", "importtime", "-m", "dgl_bot", *words.split()]
    done = subprocess.run(command, cwd=tmp_path, input="@dgl-bot", capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert said in done.stdout + done.stderr and "typer" in loaded
    assert loaded & (OF_THE_SERVICE | unneeded) == set()
