"""What a user gets from a wheel, outside the checkout."""

import os
import re
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.prerequisites import eventually
from tests.support.processes import answers, free_port

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so that a file missing from either is noticed."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def required(requirements, extras):
    """Every distribution that pip would install for these, as found in this environment."""
    found, pending = {}, [(requirements, extras)]
    while pending:
        lines, wanted = pending.pop()
        for need in map(Requirement, lines or ()):
            applies = not need.marker or any(
                need.marker.evaluate({"extra": extra}) for extra in ("", *wanted)
            )
            key = (need.name.lower(), *sorted(need.extras))
            if applies and key not in found:
                found[key] = metadata.distribution(need.name)
                pending.append((found[key].requires, need.extras))
    return found.values()


def install(wheel, folder, *extras):
    """A new environment with the wheel and only what it asks for. The rest is linked, not downloaded."""
    venv.create(folder, symlinks=True)
    paths = {
        name: Path(sysconfig.get_path(name, "venv", {"base": str(folder)})) for name in ("purelib", "scripts")
    }
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(paths["purelib"])
    (own,) = metadata.distributions(name="dgl-bot", path=[str(paths["purelib"])])
    for distribution in required(own.requires, extras):
        links = {
            paths["purelib"] / file.parts[0]: file.parts[0]
            for file in distribution.files
            if file.parts[0] != ".."
        }
        links |= {
            paths["scripts"] / file.name: file
            for file in distribution.files
            if file.parent.name == "bin" and file.parts[0] == ".."
        }
        for link, source in links.items():
            if not link.exists():
                link.symlink_to(Path(distribution.locate_file(source)).resolve())
    return paths["scripts"] / "python"


def test_without_the_loader_extra_the_service_and_runner_work_and_the_demo_says_what_to_install(
    wheel, tmp_path
):
    python, port = install(wheel, tmp_path / "env"), free_port()
    options = {"cwd": tmp_path, "text": True, "stderr": subprocess.PIPE}
    demo = subprocess.run([python, "-m", "dgl_bot", "demo", "--once"], **options)
    assert (demo.returncode, "dgl-bot[loader]" in demo.stderr) == (1, True)

    token = subprocess.check_output(
        [python, "-m", "dgl_bot", "token", "create", "--role", "runner"], **options
    )
    start = ["start", "--url", f"http://127.0.0.1:{port}", "--work-dir", "work"]
    with (
        subprocess.Popen([python, "-m", "dgl_bot", "serve", "--port", str(port)], **options) as service,
        subprocess.Popen(
            [python, "-m", "dgl_runner", *start], env=os.environ | {"DGL_RUNNER_TOKEN": token}, **options
        ) as runner,
    ):
        try:
            eventually(lambda: answers(f"http://127.0.0.1:{port}/login"), "the service")
            assert any("Connected to" in line for line in runner.stderr)
        finally:
            runner.terminate()
            service.terminate()
    assert service.returncode == 0


@pytest.mark.slow
def test_the_demo_tells_its_whole_story(wheel, tmp_path):
    python = install(wheel, tmp_path / "env", "loader")
    command = [python, "-m", "dgl_bot", "demo", "--once", "--port", "0"]
    demo = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert demo.returncode == 0, demo.stdout + demo.stderr
    statuses = re.findall(r"^Status: (.*)", demo.stdout, re.MULTILINE)
    assert statuses[:3] == [
        "❌ CI test failed in Stage [Lint Check].",
        "⚪️ CI test cancelled due to overrun.",
        "✅ CI test succeeded.",
    ]
    assert statuses[3:] == ["⚠️ Regression test found 2 slower."]
    assert "2 of the 2 benchmarks that run the changed code, and 0 of the other" in demo.stdout
    assert re.search(r"^\| \*\*slower\*\* \|.*\| `kernel\..*test_gather_features", demo.stdout, re.MULTILINE)
