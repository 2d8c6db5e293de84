"""The calls that the runner makes to the service."""

import contextlib
import functools
import logging
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import httpx
import zstandard
from pydantic import BaseModel, ValidationError
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_random_exponential

from dgl_runner import protocol
from dgl_runner.result_lines import lines_of

_TIMEOUT = 30.0
_UPLOAD_TIMEOUT = 300.0
_FIRST_PAUSE = 0.1
_MOST_KNOWN = 200_000
"""Ids that a request for source names. Leaving some out only makes its answer larger."""
_JSON = {"Content-Type": "application/json"}
_LINES = "application/jsonl"

_T = TypeVar("_T")
_Model = TypeVar("_Model", bound=BaseModel)
_log = logging.getLogger(__name__)


class Unavailable(Exception):
    """The service did not answer, or asks for patience. The same call may work later."""


class Refused(Exception):
    """The service said no. The same call will get the same answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class AttemptOver(Exception):
    """The service wants nothing more of this attempt."""


def persist(call: Callable[[], _T], pause: Callable[[float], None] = time.sleep, longest: float = 2) -> _T:
    """Repeat `call` while the service is unavailable, ever more slowly. `pause` raises to give up."""
    told = None

    def tell(state: RetryCallState) -> None:
        nonlocal told
        if (cause := str(state.outcome and state.outcome.exception())) != told:
            _log.warning("%s Trying again.", told := cause)

    return Retrying(
        retry=retry_if_exception_type(Unavailable),
        wait=wait_random_exponential(_FIRST_PAUSE, longest, exp_base=1.5, min=min(_FIRST_PAUSE, longest) / 2),
        sleep=pause,
        before_sleep=tell,
    )(call)


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class _Routes:
    def __init__(self, root: str, token: str) -> None:
        self._root = root
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {token}"}, timeout=_TIMEOUT, verify=_tls()
        )

    def close(self) -> None:
        self._http.close()

    @contextlib.contextmanager
    def _stream(self, method: str, route: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, f"{self._root}/{route}", **options) as response:
                if not response.is_success:
                    response.read()
                    raise self._failure(response)
                yield response
        except httpx.RequestError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise Unavailable(f"No answer from {error.request.url.netloc.decode()}: {cause}.") from error

    def _call(self, method: str, route: str, **options: Any) -> bytes:
        with self._stream(method, route, **options) as response:
            return response.read()

    def _post(self, route: str, body: BaseModel, timeout: float = _TIMEOUT) -> bytes:
        return self._call("POST", route, content=body.model_dump_json(), headers=_JSON, timeout=timeout)

    def _failure(self, response: httpx.Response) -> Exception:
        status = response.status_code
        message = _service_message(response) or f"{response.url} answered {status} {response.reason_phrase}."
        if response.has_redirect_location:
            message += f" It points to {response.headers['Location']}; correct --url."
        return Unavailable(message) if status >= 500 or status in (408, 429) else Refused(status, message)


def _bulk(body: bytes, content_type: str) -> dict[str, Any]:
    """A body that is freed once sent. httpx keeps plain bytes in a cycle, until the next collection."""
    return {
        "content": iter([body]),
        "headers": {"Content-Type": content_type, "Content-Length": str(len(body))},
    }


def _service_message(response: httpx.Response) -> str | None:
    """None when the answer is not the service's own, but that of a proxy or of another server."""
    try:
        return str(response.json()["error"]["message"])
    except (ValueError, LookupError, TypeError):
        return None


def _parse(model: type[_Model], body: bytes) -> _Model:
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        where = ".".join(map(str, (model.__name__, *problem["loc"])))
        raise Refused(
            httpx.codes.OK,
            f"The service's answer cannot be read ({where}: {problem['msg']}). "
            "Check --url, and that the runner is as new as the service.",
        ) from None


class RunnerClient(_Routes):
    def __init__(self, url: str, token: str) -> None:
        super().__init__(url + protocol.ROOT, token)

    def hello(self, hello: protocol.Hello) -> protocol.Welcome:
        return _parse(protocol.Welcome, self._post("hello", hello))

    def claim(self, claim: protocol.Claim) -> protocol.Assignment | None:
        body = self._post("claim", claim, timeout=claim.wait + _TIMEOUT)
        return _parse(protocol.Assignment, body) if body else None

    def status(self, status: protocol.Status, timeout: float = _TIMEOUT) -> None:
        self._post("status", status, timeout)


class AttemptClient(_Routes):
    """Every call raises `AttemptOver` once the attempt is."""

    def __init__(self, url: str, assignment: protocol.Assignment) -> None:
        super().__init__(f"{url}{protocol.ROOT}/attempts/{assignment.attempt_id}", assignment.token)

    def heartbeat(self, wait: float, timeout: float) -> None:
        try:
            self._post("heartbeat", protocol.Heartbeat(wait=wait), timeout)
        except Refused as error:
            raise AttemptOver(str(error)) from error

    def send_log(self, offset: int, data: bytes) -> int:
        """Offer a piece of the log, and learn how much of the log the service holds."""
        # With a checksum, by which the service notices a chunk that its storage has damaged.
        frame = zstandard.ZstdCompressor(1, write_checksum=True).compress(data)
        body = self._call("POST", "log", params={"offset": offset}, **_bulk(frame, "application/zstd"))
        return _parse(protocol.LogReceipt, body).size

    def upload_artifacts(self, archive: Path, check: Callable[[], None]) -> None:
        def pieces() -> Iterator[bytes]:
            with archive.open("rb") as file:
                while piece := file.read(2**18):
                    check()
                    yield piece

        headers = {"Content-Type": "application/gzip", "Content-Length": str(archive.stat().st_size)}
        self._call("PUT", "artifacts", content=pieces(), headers=headers, timeout=_UPLOAD_TIMEOUT)

    def download_artifacts(self, artifact_id: int, archive: Path, check: Callable[[], None]) -> None:
        self._download(f"artifacts/{artifact_id}", archive, check)

    def download_source(self, commit: str, archive: Path, check: Callable[[], None]) -> None:
        self._download(f"source.tar.gz?commit={commit}", archive, check)

    def download_pack(self, known: Sequence[bytes], file: Path, check: Callable[[], None]) -> None:
        body = b"".join(sha + b"\n" for sha in known[:_MOST_KNOWN])
        self._download("source.pack", file, check, "POST", content=body)

    def _download(
        self, route: str, archive: Path, check: Callable[[], None], method: str = "GET", **options: Any
    ) -> None:
        with self._stream(method, route, **options) as response, archive.open("wb") as file:
            for piece in response.iter_bytes():
                check()
                file.write(piece)

    def send_interim(self, news: protocol.Interim) -> None:
        self._call("POST", "interim", **_bulk(b"".join(lines_of(news)), _LINES))

    def send_result(self, body: bytes) -> None:
        self._call("POST", "result", timeout=_UPLOAD_TIMEOUT, **_bulk(body, _LINES))

    def _failure(self, response: httpx.Response) -> Exception:
        failure = super()._failure(response)
        if response.status_code in (401, 403, 410):
            return AttemptOver(str(failure))
        if response.status_code == 404 and _service_message(response) is None:
            # Some proxies say this while the service behind them restarts.
            return Unavailable(str(failure))
        return failure
