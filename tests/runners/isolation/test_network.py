"""An untrusted job reaches public addresses, and no others."""

import socket
import subprocess
import sys
from contextlib import ExitStack
from ipaddress import ip_address, ip_network

import psutil
import pytest

from dgl_runner.isolation import proxy
from tests.runners.fake_service import until
from tests.runners.isolation import own_network
from tests.runners.rig import need_bubblewrap


def test_by_default_only_an_untrusted_job_is_kept_to_public_addresses(tmp_path):
    seen = own_network.observe(tmp_path, trusted=[True, False])
    assert (seen["trusted"], seen["untrusted"]) == (own_network.EVERYTHING, own_network.PUBLIC_ONLY)
    assert "[dgl-runner] The job is untrusted, so it reaches only public addresses" in seen["log"]


def test_which_addresses_are_public():
    public = "11.1.1.1 2a11:1::1 ::ffff:11.1.1.1 64:ff9b::11.1.1.1"
    others = """0.0.0.0 127.9.9.9 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 192.0.0.192
        168.63.129.16 224.0.0.1 240.0.0.1 255.255.255.255 11.2.2.9 :: ::1 ::127.0.0.1 ::ffff:127.0.0.1
        ::ffff:11.2.2.9 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1 fe80::1 fec0::1
        198.18.0.1 fd00::1 ff0e::1"""
    own = [ip_network("11.2.2.0/24")]
    found = [each for each in f"{public} {others}".split() if proxy.is_public(ip_address(each), own)]
    assert found == public.split()


def test_the_proxy_says_why_it_refuses_and_ends_with_the_runner():
    def connect():
        return stack.enter_context(socket.create_connection(listener.getsockname(), timeout=30))

    def status(request):
        with connect() as connection:
            connection.sendall(request)
            return int(connection.recv(1000).split()[1])

    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1000))
        command = [sys.executable, "-P", proxy.__file__, str(listener.fileno())]
        process = stack.enter_context(subprocess.Popen(command, stdin=-1, pass_fds=[listener.fileno()]))
        itself = b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n" % listener.getsockname()[1]
        assert status(itself) == 403
        for line in (
            b"",
            b"GET / HTTP/1.1",
            b"CONNECT localhost HTTP/1.1",
            b"CONNECT localhost:99999 HTTP/1.1",
        ):
            assert status(line + b"\r\n\r\n") == 400
        assert status(b"a" * (proxy.MAX_HEAD_BYTES + 5)) == 431
        for _ in range(proxy.MAX_CONNECTIONS):
            connect()
        assert connect().recv(1000).split()[1] == b"503"
        process.stdin.close()
        assert process.wait(30) == 0


REACHES_THE_SERVICE = "import socket; print(socket.socket().connect_ex(('127.0.0.1', {})) == 0)"
BROKEN = (
    "from dgl_runner.isolation import public_network; public_network._HAND_OVER = 'raise SystemExit(\"no\")'"
)


@pytest.mark.parametrize(
    ("options", "prelude", "reached", "words"),
    [
        (["--sandbox=on"], None, False, "it reaches only public addresses"),
        (["--sandbox=on", "--network=all"], None, True, None),
        (["--sandbox=off"], None, True, "no sandbox, so the job reaches all that its machine does"),
    ],
)
def test_the_log_says_what_an_untrusted_job_reaches(service, start_runner, options, prelude, reached, words):
    need_bubblewrap()
    runner = start_runner(*options, prelude=prelude)
    script = REACHES_THE_SERVICE.format(service.url.rpartition(":")[2])
    attempt = service.stage(script, shell="python", trusted=False)
    assert (attempt.wait().outcome, attempt.output) == ("succeeded", [str(reached)])
    assert words in attempt.text if words else "untrusted" not in attempt.text
    until(lambda: not psutil.Process(runner.process.pid).children())


DYING = "from dgl_runner.isolation import public_network; public_network.__file__ = '/absent/a.py'"


@pytest.mark.parametrize(("prelude", "words"), [(BROKEN, "cannot be started: no"), (DYING, "proxy stopped")])
def test_a_proxy_that_fails_is_not_the_codes_fault(service, start_runner, prelude, words):
    need_bubblewrap()
    start_runner("--sandbox=on", prelude=prelude)
    script = "import socket; socket.create_connection(('127.0.0.1', 23128)).recv(1); exit(1)"
    result = service.stage("sleep 1", f'python -c "{script}"', trusted=False).wait()
    assert result.outcome == "abandoned" and words in result.message


@pytest.mark.parametrize(
    ("prelude", "words"), [("", "reach only public addresses"), (BROKEN, "are handed back.")]
)
def test_doctor_tries_the_proxy(prelude, words):
    need_bubblewrap()
    program = f"{prelude}\nfrom dgl_runner.cli import main; main()"
    said = subprocess.check_output([sys.executable, "-c", program, "doctor", "--sandbox=on"], text=True)
    assert f"Network  By default, untrusted jobs {words}" in said
