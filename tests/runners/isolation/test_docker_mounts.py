"""What a job's container is given. A script stands in for `docker`, and notes how it was called."""

import csv
import os

import pytest

from tests.runners.fake_service import TOKEN
from tests.runners.rig import need_bubblewrap

DOCKER = """#!/bin/sh
case $1 in
  version | info) echo 1 ;;
  image) echo '[]' ;;
  run) printf '%s\\n' "$@" > "$(dirname "$0")/arguments"; exit 125 ;;
esac
"""


@pytest.fixture
def shown(tmp_path):
    folder = tmp_path / 'shown, "oddly"'
    for name in ("token", "keys/id", "work/other", "set", "dgl-bot-server.yml", "data/dgl-bot.db"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(TOKEN)
    return folder


@pytest.fixture
def arguments_of(service, start_runner, shown, tmp_path):
    (folder := tmp_path / "bin").mkdir()
    (folder / "docker").write_text(DOCKER)
    (folder / "docker").chmod(0o755)
    options = ["--docker=on", "--mount", shown, "--hide", shown / "keys", "--token-file", shown / "token"]
    need_bubblewrap()
    options.append("--sandbox=on")
    start_runner(*options, work_dir=shown / "work", variables={"PATH": f"{folder}:{os.environ['PATH']}"})

    def arguments_of(**stage):
        assert "cannot be started" in service.stage("true", image="any", **stage).wait().message
        return (folder / "arguments").read_text().splitlines()

    return arguments_of


def mounts(arguments):
    """Each one's other fields, by its target."""
    rows = csv.reader(each.removeprefix("--mount=") for each in arguments if each.startswith("--mount="))
    fields = [dict(field.partition("=")[::2] for field in row) for row in rows]
    return {each.pop("target"): each for each in fields}


def test_only_a_trusted_job_may_write_to_a_mount(arguments_of, shown):
    bound = {"type": "bind", "source": str(shown)}
    assert mounts(arguments_of(trusted=True))[str(shown)] == bound
    assert mounts(arguments_of(trusted=False))[str(shown)] == bound | {"readonly": ""}


def test_what_is_private_is_covered_and_the_job_writes_only_to_its_own_folders(arguments_of, shown):
    arguments = arguments_of(trusted=False, network=False)
    found = {os.path.relpath(target, shown): fields for target, fields in mounts(arguments).items()}
    assert {name for name, fields in found.items() if fields["type"] == "tmpfs"} == {"keys", "work", "data"}
    emptied = {name for name, fields in found.items() if fields.get("source") == os.devnull}
    assert emptied == {"token", "dgl-bot-server.yml"}
    writable = {name for name, fields in found.items() if "source" in fields and "readonly" not in fields}
    assert writable == {f"work/dgl-job-1/{name}" for name in ("workspace", "scratch", "cache", "home")}
    assert {"--security-opt=no-new-privileges", "--network=none", "--env=NVIDIA_VISIBLE_DEVICES=void"} <= {
        *arguments
    }
