"""The commands of the README and the quickstart, word for word, in a new home folder and on Gitea."""

import os
import signal
import subprocess

import pytest

from dgl_bot.git import git
from tests.e2e import project
from tests.runners.rig import need_bubblewrap
from tests.support.gitea import GiteaRepository
from tests.support.manual import ROOT, Page
from tests.support.prerequisites import eventually
from tests.support.processes import free_port

FILES = {
    "pyproject.toml": '[project]\nname = "widgets"\nversion = "1"\n',
    "src/widgets/__init__.py": project.widgets(),
    "tests/test_widgets.py": "import widgets\n\ndef test_greet():\n    assert widgets.greet() == 'HELLO'\n",
    "perf/test_count.py": "import widgets\n\ndef test_count(benchmark):\n    benchmark(widgets.count)\n",
}


class Terminal:
    """One shell, as a reader keeps one open."""

    def __init__(self, home, port):
        self._log, self._port, self._typed = home / "terminal.log", port, 0
        url = f"http://127.0.0.1:{port}"
        env = {name: value for name, value in os.environ.items() if not name.startswith("DGL_")}
        env |= {"HOME": str(home), "DGL_BOT_URL": url, "DGL_BOT_PUBLIC_URL": url}
        with self._log.open("wb") as log:
            self._shell = subprocess.Popen(
                ["bash", "-e"], stdin=subprocess.PIPE, stdout=log, stderr=log, env=env, start_new_session=True
            )

    @property
    def text(self):
        return self._log.read_text(encoding="utf-8")

    def type(self, lines):
        """Gives what they printed. Only the port is another than the manual's."""
        start, self._typed = len(self.text), self._typed + 1
        lines = lines.replace(":8000", f":{self._port}").replace(
            "bot serve", f"bot serve --port {self._port}"
        )
        self._shell.stdin.write(f"{{\n{lines}\n}} </dev/null\necho ended-{self._typed}\n".encode())
        self._shell.stdin.flush()
        eventually(lambda: f"ended-{self._typed}" in self.text or self._shell.poll() is not None, lines, 600)
        assert self._shell.poll() is None, self.text
        return self.text[start:]

    def close(self):
        os.killpg(self._shell.pid, signal.SIGTERM)
        self._shell.communicate()


@pytest.fixture
def terminal(tmp_path):
    (home := tmp_path / "home").mkdir()
    terminal = Terminal(home, free_port())
    yield terminal
    terminal.close()


@pytest.mark.thorough
def test_a_reader_gets_a_verdict_from_the_terminal_and_from_the_service(gitea, terminal, tmp_path):
    """It needs a package index. The README's last block is `test_wheel.py`'s demo, and this suite itself."""
    need_bubblewrap()
    install, three_ways, last = Page(ROOT / "README.md").blocks("sh")
    quickstart = Page(ROOT / "docs/quickstart.md")
    same_install, compare, init, token, start, ask = quickstart.blocks("sh")
    assert (same_install, last.count("python3 bootstrap.py"), last.count("\n")) == (install, 2, 2)

    hub = GiteaRepository(gitea, tmp_path)
    hub.push_to_main(FILES)
    hub.push_to_main({"src/widgets/__init__.py": project.widgets(steps=4000)})
    for clone in (tmp_path / "tried", tmp_path / "project"):
        git(tmp_path, "-c", hub.header("maintainer"), "clone", f"{gitea.url}/{hub.name}.git", str(clone))
        git(clone, "config", *hub.header("maintainer").split("=", 1))
        git(clone, "config", "user.name", "test")
        git(clone, "config", "user.email", "test@localhost")

    terminal.type(f"cd '{ROOT}'\n{install}")
    assert "Regression test succeeded." in terminal.type(f"cd '{tmp_path}/tried'\n{three_ways}")
    assert len(list((tmp_path / "tried/.github/workflows").iterdir())) == 2
    assert "found 1 slower" in terminal.type(f"cd '{tmp_path}/project'\n{compare}")
    terminal.type(init + token.replace("...", gitea.tokens["bot"]) + start)
    eventually(lambda: "Connected to" in terminal.text, "the runner")
    assert "problem:" not in terminal.type("dgl-bot doctor")

    hub.repository.git("fetch", str(tmp_path / "project"), "+main:main")
    pull = hub.open_pull({"src/widgets/__init__.py": project.widgets(steps=8000)})
    eventually(lambda: any("CI test succeeded" in body for body in pull.bot_comments()), "CI", 300)
    (comment,) = (block for block in quickstart.blocks("") if block.startswith("@"))
    pull.comment("maintainer", comment)
    eventually(lambda: any("found 1 slower" in body for body in pull.bot_comments()), "a verdict", 300)
    assert "found 1 slower" in terminal.type(ask)
