import os
import shutil
import subprocess
import sys
import venv

import pytest

from dgl_runner.system.windows_text import ConsoleText
from dgl_runner.workspace.shells import shell_command
from dgl_runner.workspace.variables import SetupError, job_variables
from tests.support.prerequisites import lacking


def variables(folder, env=(), python=sys.executable, venv=False, inherited=None, given=None):
    inherited = {"PATH": os.defpath} | (inherited or {})
    return job_variables(folder, folder / "scratch", python, inherited, given or {}, env, venv)


def test_later_settings_win_and_see_the_earlier(tmp_path):
    env = [("B", "${A}-${B}-${LATER}"), ("LATER", "${WORKSPACE} $A ${} ${C}"), ("PATH", "mine:${PATH}")]
    found = variables(tmp_path, env, inherited={"A": "old", "B": "b"}, given={"A": "a", "C": "${A}"})
    assert (found["B"], found["LATER"]) == ("a-b-", f"{tmp_path} $A ${{}} ${{A}}")
    assert found["PATH"].startswith(f"mine:{tmp_path}")


def test_python_is_the_given_interpreter_in_its_venv_whatever_its_name(tmp_path):
    home = tmp_path / "it's a venv"
    venv.create(home, symlinks=True)
    (home / "bin/snake").symlink_to(os.path.realpath(sys.executable))
    for link in (home / "bin").glob("python*"):
        link.unlink()
    (home / "bin/tool").write_text("#!/bin/sh\necho tool\n")
    (home / "bin/tool").chmod(0o755)
    argv = shell_command("python -c 'import sys; print(sys.prefix)'\r\ntool\r\n", None, tmp_path)
    output = subprocess.check_output(argv, env=variables(tmp_path, python=str(home / "bin/snake")), text=True)
    assert output.splitlines() == [str(home), "tool"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            {"env": [("A", "ab")] + [("A", "${A}${A}")] * 60},
            "'A' cannot be set: this value expands to more than",
        ),
        ({"env": [("A=B", "c")]}, "'A=B' cannot be set"),
        ({"env": [("A", "\0")]}, "'A' cannot be set"),
        ({"python": "false", "venv": True}, "could not make a virtual environment"),
    ],
)
def test_what_cannot_be_set_up_is_named(tmp_path, options, words):
    with pytest.raises(SetupError, match=words):
        variables(tmp_path, **options)


def test_what_windows_programs_print_becomes_utf8_wherever_it_is_cut():
    printed = b"caf\x82 au lait\r\n" + "café ✓ 表\r\n".encode() + b"50%\r100%\r\n\r"
    text = "caf\ufffd au lait\ncafé ✓ 表\n50%\r100%\n\r"
    for cut in range(len(printed)):
        console = ConsoleText()
        assert (console.feed(printed[:cut]) + console.feed(printed[cut:]) + console.flush()).decode() == text


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("script", "code", "printed"),
    [
        ("'é ✓'", 0, "é ✓\n"),
        ("sh -c 'exit 4'", 4, ""),
        ("Get-Item missing\n'went on'", 1, ""),
        ("exit 7", 7, ""),
        ("no-such-program", 1, ""),
    ],
)
def test_powershell_fails_when_its_script_does(tmp_path, script, code, printed):
    if not shutil.which("pwsh"):
        lacking("install PowerShell, as pwsh")
    quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off", "HOME": str(tmp_path)}
    argv = shell_command(script, "pwsh", tmp_path)
    done = subprocess.run(argv, env=os.environ | quiet, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stdout) == (code, printed)
