"""What a job's container is given. A script stands in for `docker`, and notes how it was called."""

import csv
import os

import pytest

from tests.runners.fake_service import TOKEN
from tests.runners.rig import need_bubblewrap

DOCKER = """#!/bin/sh
case $1 in
  version | info) echo 1 ;;
  image) echo '[[], []]' ;;
  run) printf '%s\\n' "$@" > "$(dirname "$0")/arguments"; exit 125 ;;
esac
"""


@pytest.fixture
def shown(tmp_path):
    folder = tmp_path / 'shown, "oddly"'
    for name in ("token", "keys/id", "work/other", "set", "dgl-bot-server.yml", "data/dgl-bot.db"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(TOKEN)
    (folder / "deep/down/store").mkdir(parents=True)
    (folder / "deep/down/store/owner").write_text("0" * 64)
    return folder


@pytest.fixture
def arguments_of(service, start_runner, shown, tmp_path):
    (folder := tmp_path / "bin").mkdir()
    (folder / "docker").write_text(DOCKER)
    (folder / "docker").chmod(0o755)
    options = ["--docker=on", "--sandbox=on", "--hide", shown / "keys", "--token-file", shown / "token"]
    options += ["--mount", f"{shown}:rw:public", "--mount", folder]
    need_bubblewrap()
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


def test_an_untrusted_job_gets_only_public_mounts_read_only_and_no_network_of_the_engines(
    arguments_of, shown
):
    plain = str(shown.parent / "bin")
    bound = {"type": "bind", "source": str(shown)}
    trusted, untrusted = arguments_of(trusted=True), arguments_of(trusted=False)
    assert (mounts(trusted)[str(shown)], "readonly" in mounts(trusted)[plain]) == (bound, True)
    assert (mounts(untrusted)[str(shown)], plain in mounts(untrusted)) == (bound | {"readonly": ""}, False)
    assert ("--network=none" in trusted, "--network=none" in untrusted) == (False, True)


def test_what_is_private_is_covered_and_the_job_writes_only_to_its_own_folders(arguments_of, shown):
    arguments = arguments_of(trusted=False, network=False)
    found = {os.path.relpath(target, shown): fields for target, fields in mounts(arguments).items()}
    covered = {name for name, fields in found.items() if fields["type"] == "tmpfs"}
    assert covered == {"keys", "work", "data", "deep/down/store"}
    emptied = {name for name, fields in found.items() if fields.get("source") == os.devnull}
    assert emptied == {"token", "dgl-bot-server.yml"}
    writable = {name for name, fields in found.items() if "source" in fields and "readonly" not in fields}
    assert writable == {f"work/dgl-job-1/{name}" for name in ("workspace", "scratch", "cache", "home")}
    assert {"--security-opt=no-new-privileges", "--network=none", "--env=NVIDIA_VISIBLE_DEVICES=void"} <= {
        *arguments
    }
