"""Firefox, driven through geckodriver's WebDriver protocol."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import httpx

from tests.support.prerequisites import eventually, lacking
from tests.support.processes import answers, free_port

ENTER = "\ue007"
_OFF_THE_NETWORK = {"network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5}


class Firefox:
    def __init__(self, session):
        self._session = session

    def call(self, path, method="POST", **body):
        reply = httpx.request(
            method, self._session + path, json=body if method == "POST" else None, timeout=120
        )
        assert reply.is_success, reply.text
        return reply.json()["value"]

    def go(self, url):
        self.call("/url", url=url)

    def evaluate(self, expression):
        return self.call("/execute/sync", script=f"return {expression}", args=[])

    def _element(self, selector):
        (found,) = self.call("/element", using="css selector", value=selector).values()
        return f"/element/{found}"

    def click(self, selector):
        self.call(f"{self._element(selector)}/click")

    def type(self, selector, text):
        self.call(f"{self._element(selector)}/value", text=text)

    def text(self):
        """Empty between two pages."""
        return self.evaluate("document.body?.innerText") or ""

    def wait_for(self, words):
        eventually(lambda: words in self.text(), lambda: f"{words!r} in {self.text()!r}", patience=60)


@contextmanager
def running_firefox(folder):
    binary = shutil.which("firefox-esr") or shutil.which("firefox")
    if not binary or not shutil.which("geckodriver"):
        lacking("needs `firefox` or `firefox-esr`, and `geckodriver`, on PATH")
    port = free_port()
    url, options = (
        f"http://127.0.0.1:{port}",
        {"binary": binary, "args": ["-headless"], "prefs": _OFF_THE_NETWORK},
    )
    command = ["geckodriver", "--port", str(port), "--websocket-port", str(free_port())]
    with subprocess.Popen(command, env=os.environ | {"HOME": str(folder)}) as driver:
        try:
            eventually(lambda: answers(f"{url}/status"), "geckodriver")
            wanted = {"moz:firefoxOptions": options, "timeouts": {"implicit": 60_000}}
            session = Firefox(url).call("/session", capabilities={"alwaysMatch": wanted})["sessionId"]
            firefox = Firefox(f"{url}/session/{session}")
            try:
                yield firefox
            finally:
                firefox.call("", "DELETE")
        finally:
            driver.terminate()
