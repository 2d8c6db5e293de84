"""A job's log: written to disk at the job's pace, and sent from there at the service's."""

import functools
import threading
import time
from pathlib import Path

from dgl_runner import protocol
from dgl_runner.connection.client import AttemptClient, AttemptOver, Refused, persist
from dgl_runner.connection.lease import Lease
from dgl_runner.connection.masking import Masker
from dgl_runner.protocol import PREFIX

_CHUNK_BYTES = protocol.MAX_LOG_CHUNK_BYTES // 2
_GATHER = 0.3
"""Seconds that a small chunk waits for more, so that a chatty job does not cost a request per line."""
_RESERVE = 2**16
"""Room under the limit for the runner's own closing lines."""


class JobLog:
    """One thread writes, and a thread of the log's own sends."""

    def __init__(self, spool: Path, client: AttemptClient, lease: Lease, masker: Masker) -> None:
        self.problem: protocol.Result | None = None
        """Set when the log cannot be kept whole: the job must then stop, with this result."""
        self._client = client
        self._lease = lease
        self._spool = spool
        self._masker = masker
        self._file = spool.open("wb", buffering=0)
        self._size = 0
        self._at_line_start = True
        self._has_lost_some = False
        self._news = threading.Event()
        self._closed = threading.Event()
        self._sender = threading.Thread(target=self._send_all, name="log", daemon=True)
        self._sender.start()

    def write(self, output: bytes) -> None:
        """Add what the job's processes wrote."""
        self._add_output(self._masker.feed(output))

    def _add_output(self, output: bytes) -> None:
        if self._has_lost_some:
            return  # or the log would go on after a gap
        room = max(0, protocol.MAX_LOG_BYTES - _RESERVE - self._size)
        self._append(output[:room])
        if len(output) > room:
            limit = f"{protocol.MAX_LOG_BYTES / 2**20:,.0f} MiB"
            self.problem = self.problem or protocol.Result(
                outcome="failed", message=f"The log reached its limit of {limit}, so the job was stopped."
            )

    def command(self, script: str) -> None:
        self._lines("$ ", script)

    def note(self, text: str) -> None:
        self._lines(PREFIX, text)

    def close(self) -> None:
        """Return when the service has the whole log, or wants no more of it."""
        self._add_output(self._masker.flush())
        self._file.close()
        self._closed.set()
        self._news.set()
        self._sender.join()

    def _lines(self, prefix: str, text: str) -> None:
        self._add_output(self._masker.flush())
        lines = "".join(f"{prefix}{line}\n" for line in self._masker.text(text).strip().splitlines())
        data = (b"" if self._at_line_start else b"\n") + lines.encode(errors="replace")
        self._append(data[: protocol.MAX_LOG_BYTES - self._size])

    def _append(self, data: bytes) -> None:
        if not data or self._file.closed:
            return
        try:
            while data:
                written = self._file.write(data)
                self._size += written
                self._at_line_start = data[written - 1 : written] == b"\n"
                data = data[written:]
        except OSError as error:
            self._has_lost_some = True
            self._give_up(f"The runner could not write the log to its disk: {error}")
        self._news.set()

    def _give_up(self, message: str) -> None:
        self.problem = self.problem or protocol.Result(
            outcome="error", message=message[: protocol.MAX_MESSAGE_CHARS]
        )

    def _send_all(self) -> None:
        try:
            self._follow()
        except AttemptOver as error:
            self._lease.end(str(error))
        except (Refused, OSError) as error:
            self._give_up(f"The log could not be delivered: {error}")

    def _follow(self) -> None:
        sent = 0
        with self._spool.open("rb", buffering=0) as spool:
            while True:
                self._news.clear()
                closed = self._closed.is_set()
                self._lease.pause()
                if 0 < self._size - sent < _CHUNK_BYTES:
                    self._gather(sent)
                spool.seek(sent)
                chunk = spool.read(_CHUNK_BYTES)
                if not chunk:
                    if closed:
                        return
                    self._news.wait()
                    continue
                held = persist(functools.partial(self._client.send_log, sent, chunk), self._lease.pause)
                if held == sent or not 0 <= held <= spool.seek(0, 2):
                    raise Refused(200, f"the service holds {held} bytes after a chunk that began at {sent}.")
                sent = held

    def _gather(self, sent: int) -> None:
        deadline = time.monotonic() + _GATHER
        while self._size - sent < _CHUNK_BYTES and time.monotonic() < deadline:
            if self._closed.wait(_GATHER / 10):
                return
