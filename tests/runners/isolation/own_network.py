"""Runs jobs in a network namespace with no way out, where the test listens on every kind of address."""

import json
import shutil
import socket
import subprocess
import sys
import threading
import zipfile
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.runners.fake_service import FakeService
from tests.runners.rig import Repository, RunnerProcess, need_bubblewrap
from tests.support.prerequisites import lacking

PUBLIC = {"public": "11.1.1.1", "public 6": "2a11:1::1"}
OWN = {"own": "11.2.2.2", "own 6": "2a11:2::2"}
OTHERS = {
    "neighbour": "11.2.2.3",
    "neighbour 6": "2a11:2::3",
    "private": "10.9.9.9",
    "private 6": "fd11::9",
    "link-local": "169.254.7.7",
    "shared": "100.64.7.7",
}
SPELLINGS = {"loopback": "127.0.0.1", "loopback 6": "::1", "name": "localhost", "number": "0x7f000001"}
HOSTS = PUBLIC | OWN | OTHERS | SPELLINGS | {"mapped": "::ffff:10.9.9.9"}
PUBLIC_ONLY = {"direct": [], "tunnel": [*PUBLIC], "plain": [*PUBLIC], "installed": True, "own server": True}
EVERYTHING = PUBLIC_ONLY | {"direct": [*HOSTS], "tunnel": [], "plain": [], "installed": False}

_JOB = f"""
import http.client, http.server, json, os, subprocess, sys, threading, urllib.request
proxy = os.environ.get("HTTPS_PROXY", "").removeprefix("http://")

def reaches(way, host):
    named = f"[{{host}}]" if ":" in host else host
    connection = http.client.HTTPConnection(f"{{named}}:80" if way == "direct" else proxy, timeout=20)
    try:
        if way == "tunnel":
            connection.connect()
            connection.sock.sendall(f"CONNECT {{named}}:80 HTTP/1.1\\r\\n\\r\\n".encode())
            if b" 200 " not in connection.sock.recv(1000):
                return False
        connection.request("GET", f"http://{{named}}/" if way == "plain" else "/")
        return b".whl" in connection.getresponse().read()
    except OSError:
        return False

seen = {{
    way: [name for name, host in {HOSTS}.items() if (proxy or way == "direct") and reaches(way, host)]
    for way in ("direct", "tunnel", "plain")
}}
pip = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "install", "--target=got"]
index = "{PUBLIC["public"]}"
if proxy:
    subprocess.run([*pip, "--no-index", "--trusted-host", index, "-f", f"http://{{index}}/", "tiny"])
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
own = urllib.request.urlopen(f"http://localhost:{{server.server_port}}/README").read()
print(json.dumps(seen | {{"installed": os.path.exists("got/tiny.py"), "own server": own == b"first\\n"}}))
"""


def observe(folder, *options, trusted=(False,), **stage):
    """What a `trusted` and an `untrusted` job reached, and the last one's `log`."""
    need_bubblewrap()
    if not shutil.which("ip"):
        lacking("install iproute2")
    given = json.dumps([str(folder), options, trusted, stage])
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", __name__, given]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[3]))


class _Server(ThreadingHTTPServer):
    address_family = socket.AF_INET6


def _make_network():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    assert subprocess.check_output(["ip", "route"]) == b""
    steps = ["link set lo up", f"address add {OWN['own']}/24 dev lo", f"address add {OWN['own 6']}/64 dev lo"]
    # These answer here, and yet are no interface's.
    steps += [f"route add local {address} dev lo" for address in (PUBLIC | OTHERS).values()]
    subprocess.run(["ip", "-batch", "-"], input="\n".join(steps), text=True, check=True)


def _serve_a_wheel(folder):
    folder.mkdir()
    with zipfile.ZipFile(folder / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    server = _Server(("::", 80), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()


def _main(name, options, levels, stage):
    folder, seen = Path(name), {}
    _make_network()
    _serve_a_wheel(folder / "index")
    with closing(FakeService(Repository(folder / "repository"))) as service:
        service.listen()
        runner = RunnerProcess(service.url, folder / "work", folder / "console", "--sandbox=on", *options)
        try:
            for trusted in levels:
                fields = {"venv": "image" in stage, "timeout": 300, **stage}
                attempt = service.stage(_JOB, shell="python", trusted=trusted, **fields)
                assert attempt.wait().outcome == "succeeded", attempt.text
                seen["trusted" if trusted else "untrusted"] = json.loads(attempt.output[-1])
        finally:
            runner.kill()
    print(json.dumps(seen | {"log": attempt.text}))


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
