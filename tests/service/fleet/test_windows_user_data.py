"""The script that a Windows instance runs, in PowerShell on Linux, with a stand-in for every program."""

import os
import re
import shutil
import subprocess

import pytest

from dgl_bot.config.instances import Instance
from dgl_bot.fleet import user_data
from dgl_bot.fleet.engine import Order
from tests.support.prerequisites import lacking

pytestmark = pytest.mark.thorough

ARMED, OFF = ["shutdown.exe /s /f /t 3600"], ["shutdown.exe /a", "shutdown.exe /s /f /t 0"]
QUIET = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off", "LANG": "C.UTF-8"}


@pytest.fixture(scope="module")
def pwsh(tmp_path_factory):
    """The program itself: a wrapper around it would need a real PATH."""
    found = shutil.which("pwsh") or lacking("install PowerShell, as pwsh")
    env = os.environ | QUIET | {"HOME": str(tmp_path_factory.mktemp("home"))}
    script = "$PSHOME + '/pwsh'"
    return subprocess.check_output([found, "-NoProfile", "-Command", script], env=env, text=True).strip()


@pytest.fixture
def boot(tmp_path, monkeypatch, pwsh):
    """`installer` adds the folder of `pip` and `dgl-runner` to the stored PATH, which is a file here."""
    monkeypatch.setattr(user_data, "_STORED_PATH", '(Get-Content "$env:HOME/$_")')
    (tmp_path / "Machine").write_text(str(tmp_path / "system"))
    (tmp_path / "User").touch()
    programs = {
        "system/shutdown.exe": "",
        "system/installer": 'echo "$HOME/python:$HOME/system" >"$HOME/Machine"',
        "system/broken": "exit 3",
        "python/pip": "",
        "python/dgl-runner": 'echo "with $DGL_RUNNER_TOKEN" >>"$HOME/calls"',
    }
    for name, body in programs.items():
        (program := tmp_path / name).parent.mkdir(exist_ok=True)
        program.write_text(f'#!/bin/sh\necho {program.name} "$@" >>"$HOME/calls"\n{body}\n')
        program.chmod(0o755)
    (tmp_path / "system/powershell.exe").symlink_to(pwsh)

    dotnet = {name: value for name, value in os.environ.items() if name.startswith("DOTNET_")}

    def boot(*setup):
        ec2 = {"region": "us-west-2", "type": "c5.large", "image": "ami-1", "windows": True}
        instance = Instance.model_validate({"ec2": ec2 | {"setup": list(setup)}})
        order = Order("m-1", "c5.large", instance, "secret", "https://ci.test", 3600, 300, "a/b build 1")
        script = re.search("<powershell>(.*)</powershell>", user_data.script(order, instance.ec2), re.DOTALL)
        (tmp_path / "boot.ps1").write_text(script[1], encoding="utf-8")
        env = {"HOME": str(tmp_path), "PATH": str(tmp_path / "system"), **QUIET, **dotnet}
        subprocess.run([pwsh, "-NoProfile", "-File", tmp_path / "boot.ps1"], env=env)
        calls = (tmp_path / "calls").read_text(encoding="utf-8").splitlines()
        return [call.partition(" --once")[0] for call in calls]

    return boot


def test_what_setup_installs_is_found_by_its_next_command_and_runs_the_job(boot):
    calls = boot("installer # a remark", "$name = 'it''s é'", "if ($name) {", "  pip install $name", "}")
    assert calls == [*ARMED, "installer", "pip install it's é", "dgl-runner start", "with secret", *OFF]


@pytest.mark.parametrize(
    ("setup", "ran"),
    [
        (["broken", "installer"], ["broken"]),
        (["installer\r\nbroken; pip"], ["installer", "broken"]),
        (["installer", "Get-Item absent", "pip"], ["installer"]),
        (["installer", "'unclosed"], []),
    ],
)
def test_any_failure_in_setup_powers_off(boot, setup, ran):
    assert boot(*setup) == [*ARMED, *ran, *OFF]


def test_an_image_that_has_the_runner_needs_no_setup(boot, tmp_path):
    (tmp_path / "python/dgl-runner").rename(tmp_path / "system/dgl-runner")
    assert boot() == [*ARMED, "dgl-runner start", "with secret", *OFF]
