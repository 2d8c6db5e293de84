"""The pages behind Caddy, with TLS and below a prefix."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser.conftest import served, sign_in
from tests.browser.scene import REPO, Project
from tests.support.prerequisites import eventually, lacking
from tests.support.processes import free_port

pytestmark = pytest.mark.thorough
_CADDYFILE = """{
    admin off
    skip_install_trust
    auto_https disable_redirects
    default_bind 127.0.0.1
}
https://127.0.0.1:%d {
    tls internal
    encode gzip
    handle_path /ci/* {
        reverse_proxy %s
    }
}
"""


@contextmanager
def caddy(folder, port, upstream):
    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"https://127.0.0.1:{port}/ci/readyz", verify=False)
        return None

    (folder / "Caddyfile").write_text(_CADDYFILE % (port, upstream))
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    with subprocess.Popen(["caddy", "run"], cwd=folder, env=env) as process:
        try:
            eventually(answers, "Caddy")
            yield
        finally:
            process.kill()


def test_signing_in_forms_and_live_updates_work_through_it(browser, tmp_path):
    if not shutil.which("caddy"):
        lacking("needs `caddy` on PATH")
    port = free_port()
    url = f"https://127.0.0.1:{port}/ci"
    with (
        served(tmp_path, Project, public_url=url) as scene,
        browser.new_page(ignore_https_errors=True) as page,
    ):
        scene.open_pull("topic", "A title")
        attempt, stalled = scene.runners[0].claim(), page.get_by_text("Not updating.", exact=True)
        with caddy(tmp_path, port, scene.url):
            sign_in(page, scene, f"{url}/repos/{REPO}/pulls/1")
            cookies = page.context.cookies()
            assert {(c["name"][:7], c["secure"], c["httpOnly"]) for c in cookies} == {("__Host-", True, True)}
            page.locator("textarea").fill("Through the proxy")
            page.get_by_role("button", name="Post").click()
            expect(page.locator(".comment").last).to_contain_text("Through the proxy")

            # No poll may stand in for the stream, until `polls` is set.
            page.add_init_script(
                "const later = setTimeout;"
                "setTimeout = (act, wait) => (wait < 1000 || window.polls) && later(act, wait)"
            )
            page.goto(f"{url}/builds/1/log")
            attempt.log("one\n")
            expect(page.locator("#lines > div")).to_have_text(["one"])
            attempt.log("two\n", 4)
            expect(page.locator("#lines > div")).to_have_text(["one", "two"])
            page.evaluate("window.polls = true")
        expect(stalled).to_be_visible()

        with caddy(tmp_path, port, scene.url):
            attempt.report()
            expect(page.locator("h1")).to_have_text("CI test succeeded.")
            expect(stalled).to_be_hidden()
            page.get_by_role("button", name="Sign out").click()
            expect(page.get_by_label("Token")).to_be_visible()
            expect(page).to_have_url(f"{url}/")
