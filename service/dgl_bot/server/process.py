"""Runs the service: the HTTP server, and the threads beside it."""

import gc
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import structlog
import uvicorn
from filelock import FileLock, Timeout

from dgl_bot.bot import Bot
from dgl_bot.config.settings import Settings
from dgl_bot.git import checked_version
from dgl_bot.server import connections
from dgl_bot.server.app import create_app
from dgl_bot.server.background import Background
from dgl_bot.telemetry.log import configure
from dgl_bot.telemetry.metrics import counting_requests

_HANDOVER = 5
"""Seconds to wait for a service that is just stopping."""
_TIME_TO_ANSWER = 10

log = structlog.get_logger()


class Server(uvicorn.Server):
    def __init__(self, bot: Bot) -> None:
        self._connections = connections.Connections(connections.make_room())
        # Not its access log: signed links carry their key in the address.
        config = uvicorn.Config(
            counting_requests(create_app(bot), bot.metrics),
            log_config=None,
            access_log=False,
            lifespan="off",
            timeout_graceful_shutdown=_TIME_TO_ANSWER,
            timeout_keep_alive=connections.IDLE_SECONDS,
            http=self._connections.protocol(),
        )
        super().__init__(config)
        self._bot = bot

    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:
            self._connections.close_idle()
        return await super().on_tick(counter) or self._bot.wakeups.closing

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log.info("stopping")
        self._bot.wakeups.close()  # ends the long polls, which would hold the shutdown up
        await super().shutdown(sockets)


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """A bound socket, and the address at which this machine reaches it."""
    is_v6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET)
    except OSError as error:
        raise OSError(f"cannot listen on {host}:{port}: {error.strerror}; choose another --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connections.drop_those_who_do_not_read(listener)
    name = (
        "127.0.0.1"
        if host in ("", "0.0.0.0")
        else "[::1]"
        if host == "::"
        else f"[{host}]"
        if is_v6
        else host
    )
    return listener, f"http://{name}:{listener.getsockname()[1]}"


@contextmanager
def _alone(data_dir: Path) -> Iterator[None]:
    """A second service would take the first one's work in progress for work that a crash had left."""
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        held = FileLock(data_dir / "serve.lock").acquire(timeout=_HANDOVER)
    except Timeout:
        raise OSError(f"another dgl-bot is serving from {data_dir}") from None
    with held:
        yield


def serve(settings: Settings, host: str, port: int) -> None:
    configure(settings)
    checked_version()
    listener, url = listen(host, port)
    # uvicorn raises the signal again once it has stopped; leave through the clean-up below.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with listener, _alone(settings.data_dir), closing(Bot(settings, url)) as bot, Background(bot).running():
        log.info("serving", url=url, replica=bot.replica, repositories=list(settings.repositories))
        server = Server(bot)
        # Each query makes many short-lived objects, and each full collection would walk all modules again.
        gc.collect()
        gc.freeze()
        gc.set_threshold(20_000, 20, 20)
        # Or a thread that computes would keep every request waiting for 5 ms at each step.
        sys.setswitchinterval(0.001)
        server.run([listener])
