"""Prints a pull request's thread and its builds' progress as they happen, knowing only what REST tells."""

import re
import time
from collections.abc import Callable
from typing import Any

import httpx
from rich.console import Console
from rich.markdown import Markdown
from rich.rule import Rule
from rich.text import Text

from dgl_bot.text import units
from dgl_bot.tools.demo import DemoError
from dgl_bot.tools.demo.stack import REPO, Stack

_PATIENCE = 30 * 60
_QUIET_SECONDS = 8


class Thread:
    def __init__(self, stack: Stack, console: Console, head: str, base: str, title: str) -> None:
        self._stack = stack
        self._console = console
        headers = {"Authorization": f"Bearer {stack.admin_token}"}
        self._http = httpx.Client(
            base_url=f"{stack.url}/api/v1", headers=headers, trust_env=False, timeout=60
        )
        number = self._post(f"/repos/{REPO}/pulls", head=head, base=base, title=title)["number"]
        self.path = f"/repos/{REPO}/pulls/{number}"
        self._started = self._last_printed = time.monotonic()
        self._cursor = 0
        self._stages: dict[tuple[int, str], str] = {}
        self._builds: dict[int, Any] = {}
        self._announced: set[int] = set()

    def _post(self, path: str, **body: str) -> Any:
        reply = self._http.post(path, json=body)
        if reply.is_error:
            raise DemoError(reply.json()["error"]["message"])
        return reply.json()

    def _items(self, path: str, **params: int) -> list[Any]:
        return list(self._http.get(path, params={"limit": 1000, **params}).raise_for_status().json()["items"])

    def comment(self, body: str) -> None:
        self._post(f"{self.path}/comments", body=body)

    def benchmarks(self, number: int) -> list[Any]:
        return self._items(f"/builds/{self._builds[number]['id']}/benchmarks")

    def until_result(self, number: int) -> Any:
        self._until(lambda: number in self._announced and self._builds.get(number, {}).get("finished_at"))
        return self._builds[number]

    def until_running(self, number: int, stage: str) -> None:
        self._until(lambda: self._stages.get((number, stage)) == "running" or number in self._announced)

    def _until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                raise DemoError(f"Nothing came within {units.duration(_PATIENCE)}.")
            time.sleep(0.25)
            self.refresh()

    def refresh(self) -> None:
        self._stack.check_alive()
        # Comments are read first and printed last, so that a result never precedes its stages.
        comments = self._items(f"{self.path}/comments", cursor=self._cursor)
        for build in self._items(f"{self.path}/builds"):
            self._builds[build["number"]] = build
            for stage in build["stages"]:
                self._show_stage(build, stage)
        for comment in comments:
            self._cursor = comment["id"]
            self._show_comment(comment["author"], comment["body"])
            self._announced.update(map(int, re.findall(r"^Build ID: (\d+)$", comment["body"], re.MULTILINE)))

    def _show_stage(self, build: Any, stage: Any) -> None:
        key, status = (build["number"], stage["name"]), stage["status"]
        if self._stages.get(key) != status and status not in ("waiting", "queued", "skipped"):
            self._progress(f"build {build['number']}, {stage['name']}: {status}")
        elif status == "running" and time.monotonic() - self._last_printed > _QUIET_SECONDS:
            log = self._http.get(f"/builds/{build['id']}/log", params={"stage": stage["name"]}).text
            self._progress("  " + log.rstrip().rpartition("\n")[2][:150])
        self._stages[key] = status

    def _progress(self, line: str) -> None:
        self._last_printed = time.monotonic()
        minutes, seconds = divmod(int(self._last_printed - self._started), 60)
        self._console.print(Text(f"  {minutes}:{seconds:02}  {line}", "dim"), soft_wrap=True)

    def _show_comment(self, author: str, body: str) -> None:
        console = self._console
        console.print(Rule(Text(f"{author} commented", "bold"), align="left"))
        if not console.is_terminal:
            console.out(body, highlight=False)
        else:
            # A terminal cannot fold, and not every one opens a link that is hidden behind a word.
            body = re.sub(r"</?details>|</?summary>", "", body)
            for index, part in enumerate(
                re.split(r"^(.* path: )\[link\]\((\S+)\)$", body, flags=re.MULTILINE)
            ):
                if index % 3:
                    console.out(part, end="\n" if index % 3 == 2 else "", highlight=False)
                elif part.strip():
                    console.print(Markdown(part))
        console.print(Rule())
