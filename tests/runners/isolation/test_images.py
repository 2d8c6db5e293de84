"""When an image is pulled. A script stands in for `docker`."""

import json
import os

import pytest

DOCKER = """#!/bin/sh
cd "$(dirname "$0")"
case $1 in
  version | info) echo 1 ;;
  image) cat image ;;
  pull) echo pull >> calls; cp registry image ;;
  run) echo run >> calls; exit 125 ;;
esac
"""
DIGEST = "@sha256:" + "0" * 64


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engine")
    (folder / "docker").write_text(DOCKER)
    (folder / "docker").chmod(0o755)
    return folder


@pytest.fixture(scope="module")
def served(serve, engine):
    return serve("--docker=on", variables={"PATH": f"{engine}:{os.environ['PATH']}"})


@pytest.mark.parametrize(
    ("image", "present", "is_up", "calls", "words"),
    [
        ("python:3", None, True, "pull run", "Pulling python:3"),
        ("python:3", None, False, "pull", "The image python:3 cannot be pulled: cp:"),
        ("python:3", ["python"], True, "pull run", "Pulling python:3"),
        ("docker.io/library/python", ["python"], True, "pull run", "Pulling"),
        ("lab.example:5000/tool:1", ["lab.example:5000/tool"], True, "pull run", "Pulling"),
        ("python:3", ["python"], False, "pull run", "so this machine's copy is used"),
        (f"python:3{DIGEST}", ["python"], True, "run", "Starting a container"),
        ("lab/built", [], True, "run", "was made on this machine"),
        ("lab/renamed", ["python"], True, "run", "was made on this machine"),
    ],
)
def test_a_tag_from_a_registry_is_pulled_for_each_job(served, engine, image, present, is_up, calls, words):
    for name in ("image", "registry", "calls"):
        (engine / name).unlink(missing_ok=True)
    if present is not None:
        (engine / "image").write_text(json.dumps([[], [name + DIGEST for name in present]]))
    if is_up:
        (engine / "registry").write_text("[null, null]")
    attempt = served.stage("true", image=image)
    attempt.wait()
    assert ((engine / "calls").read_text().split(), words in attempt.text) == (calls.split(), True)


def test_where_every_image_has_a_digest_only_what_the_runner_pulled_is_pulled_again(serve, engine, tmp_path):
    (tmp_path / "docker").write_text(
        f'#!/bin/sh\n[ "$1" != info ] || exec echo io.containerd.snapshotter.v1\nexec {engine}/docker "$@"\n'
    )
    (tmp_path / "docker").chmod(0o755)
    served = serve("--docker=on", variables={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    (engine / "image").unlink(missing_ok=True)
    (engine / "registry").write_text(json.dumps([[], [f"lab/tool{DIGEST}"]]))

    def is_pulled():
        (attempt := served.stage("true", image="lab/tool")).wait()
        return "Pulling" in attempt.text

    assert is_pulled() and is_pulled()
    (engine / "image").write_text(json.dumps([[], ["lab/tool@sha256:built"]]))
    assert not is_pulled()
