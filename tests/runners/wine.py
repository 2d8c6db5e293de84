"""The runner under Windows Python, in the Wine that tests/tools/setup-wine makes."""

import os
import shutil
import subprocess
import threading
from pathlib import Path

from tests.support.prerequisites import eventually, lacking

# What Windows Python needs in order to work under Wine, and so its jobs too.
_PASSED = "WINEPREFIX,WINEDEBUG,WINEDLLOVERRIDES,KMP_AFFINITY,PYTHONPATH"
# Wine 8 cannot resolve a path of over 260 characters. It has no links either, so the path is its own answer.
_PROGRAM = """
import ntpath, os
os.environ["PYTHONPATH"] = os.getcwd()  # for the driver of a comparison
resolve = ntpath._getfinalpathname
ntpath._getfinalpathname = lambda path: path if len(path) > 240 else resolve(path)
from dgl_runner.cli import main
main()
"""


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def wine_python():
    home = Path(os.environ.get("DGL_BOT_TEST_WINE", ""))
    if not (home / "py/python.exe").exists():
        lacking("run tests/tools/setup-wine DIR, and set DGL_BOT_TEST_WINE=DIR")
    return [home / "wine", home / "py/python.exe"]


class WindowsRunner:
    def __init__(self, url, token, folder, *options):
        self.work_dir, self._console = folder / "work dir", folder / "console.log"
        (folder / "token").write_text(token + "\r\n", encoding="utf-8-sig")
        command = [*wine_python(), "-c", _PROGRAM, "start", "--url", url, "--pass-env", _PASSED, *options]
        command += ["--sandbox", "off"]  # a service may be running beside it
        command += ["--work-dir", windows_path(self.work_dir), "--token-file", windows_path(folder / "token")]
        self._console.touch()
        # Through a pipe: Windows Python cannot start with a Linux file as its output.
        self.process = subprocess.Popen(
            command,
            # The runner is not installed there, so that any checkout can use one Wine.
            cwd=Path(__file__).parents[2] / "runners",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        threading.Thread(target=self._record, daemon=True).start()

    def wait_until_connected(self):
        def has_news():
            return "Connected" in self.said or self.process.poll() is not None

        # On a crowded machine, Wine takes minutes to start a Python.
        eventually(has_news, lambda: self.said, patience=600)
        assert self.process.poll() is None, self.said

    def _record(self):
        with self._console.open("wb", buffering=0) as console:
            shutil.copyfileobj(self.process.stdout.raw, console)

    @property
    def said(self):
        return self._console.read_text(errors="replace")

    def close(self):
        self.process.kill()
        self.process.wait()
        print(self.said)
        assert "Traceback" not in self.said
