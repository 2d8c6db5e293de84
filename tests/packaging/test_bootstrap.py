"""What bootstrap.py installs. The interpreter of its .venv is a stand-in, which notes what it is asked."""

import shutil
import sys

import pytest

import bootstrap

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere torch has no build for CUDA")

PIP, UV = "pip install --no-compile --prefer-binary", "uv pip install"
STAND_IN = """#!/bin/sh
shift
case "$*" in
  "pip config list") echo "$SETTINGS"; exit ;;
  compileall*) exit ;;
esac
echo "$*" >>calls
case "$*" in *+cpu) test "$1" = "$HAS_CPU_BUILD" ;; esac
"""


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Returns the commands that it ran."""
    shutil.copy(bootstrap.ROOT / "pyproject.toml", tmp_path)
    (tmp_path / "constraints.txt").write_text("# A remark\ntorch==2.0.0\n")
    for name, path in {"ROOT": ".", "VENV": ".venv", "PYTHON": ".venv/bin/python"}.items():
        monkeypatch.setattr(bootstrap, name, tmp_path / path)
    monkeypatch.setattr(bootstrap.venv, "create", lambda *_, **__: program(bootstrap.PYTHON, STAND_IN))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    def install(extra="loader", **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        (tmp_path / "calls").write_text("")
        bootstrap.install(extra)
        return (tmp_path / "calls").read_text().splitlines()

    return install


def everything(extra="loader"):
    return f"{PIP} --constraint constraints.txt --editable .[{extra}]"


def test_a_cpu_build_that_pip_finds_is_taken(install, capsys):
    assert install(HAS_CPU_BUILD="pip") == [f"{PIP} --no-deps torch==2.0.0+cpu", everything()]
    assert "3 GB" not in capsys.readouterr().out


@pytest.mark.parametrize("answers", [True, False])
def test_otherwise_pytorchs_index_is_asked_and_the_size_is_told_if_that_fails(install, capsys, answers):
    *_, last_try, rest = install(HAS_CPU_BUILD="uv" * answers, SETTINGS="global.extra-index-url='x'")
    assert (last_try.startswith(UV), rest) == (True, everything())
    assert last_try.endswith("--torch-backend cpu --no-deps torch==2.0.0+cpu")
    assert ("3 GB" in capsys.readouterr().out) != answers


@pytest.mark.parametrize("setting", ["global.index-url='x'", ":env:.no-index='1'", "install.proxy='x'"])
def test_nothing_goes_around_the_users_own_index_or_proxy(install, capsys, setting):
    assert install(HAS_CPU_BUILD="uv", SETTINGS=setting) == [
        f"{PIP} --no-deps torch==2.0.0+cpu",
        everything(),
    ]
    assert "3 GB" in capsys.readouterr().out


@pytest.mark.parametrize(("listing", "has_gpu"), [("GPU 0: Tesla T4", True), ("No devices found.", False)])
def test_a_machine_with_a_gpu_gets_cuda_and_is_told_its_size(install, capsys, tmp_path, listing, has_gpu):
    program(tmp_path / "bin/nvidia-smi", f"#!/bin/sh\necho {listing}\n")
    assert (install(HAS_CPU_BUILD="pip") == [everything()]) == has_gpu
    assert ("3 GB" in capsys.readouterr().out) == has_gpu


@pytest.mark.parametrize(("version", "stays"), [("2.0.0", True), ("2.0.0+rocm7", True), ("1.9.0+cpu", False)])
def test_a_torch_that_is_there_stays_if_it_is_the_right_release(install, tmp_path, version, stays):
    (tmp_path / f".venv/lib/python3.11/site-packages/torch-{version}.dist-info").mkdir(parents=True)
    assert (install(HAS_CPU_BUILD="pip") == [everything()]) == stays


def test_the_demo_does_without_the_developers_tools_and_nothing_is_installed_twice(install, tmp_path):
    last_calls = [install(extra, HAS_CPU_BUILD="pip")[-1:] for extra in ("loader", "loader", "dev", "loader")]
    assert last_calls == [[everything()], [], [everything("dev")], []]
    (tmp_path / "constraints.txt").write_text("torch==2.0.1\n")
    assert install("dev")[-1] == everything("dev")
