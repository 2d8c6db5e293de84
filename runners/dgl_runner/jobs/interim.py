"""Passes a comparison's verdicts on to the service as its journal grows."""

import threading
from contextlib import suppress
from pathlib import Path

from dgl_runner import protocol
from dgl_runner.connection.client import AttemptClient, AttemptOver, Refused, Unavailable
from dgl_runner.jobs.job import Job
from dgl_runner.result_lines import MAX_LINE_BYTES, read_line
from dgl_runner.workspace import paths

_INTERVAL = 2.0
_BATCH_BYTES = 8 * 2**20


class InterimSender:
    """The result replaces all that it sends, so its own trouble fails nothing."""

    def __init__(self, job: Job, journal: Path) -> None:
        self._job, self._journal, self._sent = job, journal, 0
        self._client = AttemptClient(job.host.url, job.assignment)
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with suppress(AttemptOver, Refused, OSError, ValueError):
            while True:
                is_last = self._ended.wait(_INTERVAL)
                with suppress(Unavailable):
                    while self._send_some():
                        pass
                if is_last:
                    return

    def _send_some(self) -> bool:
        """The benchmarks could have put anything in the journal's place."""
        if not self._journal.is_file() or not paths.is_inside(self._journal, self._job.scratch):
            return False
        news, end = protocol.Interim(), self._sent
        with self._journal.open("rb") as lines:
            lines.seek(end)
            while end - self._sent < _BATCH_BYTES:
                if not (line := lines.readline(MAX_LINE_BYTES)).endswith(b"\n"):
                    break
                more, end = read_line(protocol.Interim, line), end + len(line)
                news.pending.extend(more.pending)
                news.listed.extend(more.listed)
                news.benchmarks.extend(more.benchmarks)
                news.seconds_left = more.seconds_left
        if end == self._sent:
            return False
        self._client.send_interim(news)
        self._sent = end
        return True

    def close(self) -> None:
        self._ended.set()
        self._thread.join()
        self._client.close()
