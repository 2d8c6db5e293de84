"""An HTTP proxy that connects only to public addresses. It runs as a script, outside the job that it serves.

Its argument is a socket that listens in the job's network, which has no other way out. It ends when stdin
closes. A process of its own keeps the job from using up the runner's memory or open files.
"""

import asyncio
import contextlib
import os
import socket
import sys
import threading
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import urlsplit

import psutil

MAX_CONNECTIONS = 256
MAX_HEAD_BYTES = 2**16

_HEAD_PATIENCE, _CONNECT_PATIENCE = 60, 10
_PIECE_BYTES = 2**18
_FOR_THIS_HOP = ("connection", "keep-alive", "proxy-connection", "proxy-authorization")
_GLOBAL_UNICAST = ip_network("2000::/3")
_STANDS_FOR_IPV4 = (ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96"))
_NOT_PUBLIC = (
    ip_network("168.63.129.16/32"),  # Azure's host services
    # Older releases of Python call these global.
    ip_network("192.0.0.0/24"),
    ip_network("2002::/16"),
    ip_network("3fff::/20"),
)

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network
Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _Refusal(Exception):
    """The status and its reason, which is all that most clients show."""


def is_public(address: Address, own: list[Network]) -> bool:
    if any(address in network for network in _STANDS_FOR_IPV4):
        address = IPv4Address(address.packed[-4:])
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    is_closed = any(address in network for network in (*_NOT_PUBLIC, *own))
    return address.is_global and not address.is_multicast and not is_closed


def _own_networks() -> Iterator[Network]:
    """With the neighbours, whose addresses look public in many a local network, and with IPv6 in most."""
    for addresses in psutil.net_if_addrs().values():
        for each in addresses:
            if each.family in (socket.AF_INET, socket.AF_INET6):
                address = ip_address(each.address.partition("%")[0])
                bits = int(ip_address(each.netmask)).bit_count() if each.netmask else address.max_prefixlen
                yield ip_network(f"{address}/{bits}", strict=False)


def _read_request(head: bytes) -> tuple[str, int, bytes | None]:
    """The host, the port, and what to send there first: None for a tunnel. Raises `ValueError`."""
    first, *headers = head.decode("latin-1").removesuffix("\r\n\r\n").split("\r\n")
    method, target, version = first.split(" ")
    url = urlsplit(f"//{target}" if method == "CONNECT" else target)
    if url.hostname and method == "CONNECT" and url.port:
        return url.hostname, url.port, None
    if not url.hostname or url.scheme != "http":
        raise ValueError(target)
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    kept = [line for line in headers if line.partition(":")[0].lower() not in _FOR_THIS_HOP]
    # The next request may be for another host, so it must come on a connection of its own.
    lines = [f"{method} {path} {version}", *kept, "Connection: close", "", ""]
    return url.hostname, url.port or 80, "\r\n".join(lines).encode("latin-1")


async def _connect(host: str, port: int) -> Streams:
    """To the very address that was checked, since a name may give another one each time."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, ValueError):
        found = []  # The same answer as for a private host, whose existence is not the job's to learn.
    own = list(_own_networks())
    public = [str(place[0]) for *_, place in found if is_public(ip_address(place[0]), own)]
    if not public:
        raise _Refusal("403 An untrusted job reaches only public addresses, and this host has none")
    for address in public:
        with contextlib.suppress(OSError):
            return await asyncio.wait_for(asyncio.open_connection(address, port), _CONNECT_PATIENCE)
    raise _Refusal("502 The runner cannot connect to this host")


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    while piece := await source.read(_PIECE_BYTES):
        target.write(piece)
        await target.drain()
    target.write_eof()


async def _relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _HEAD_PATIENCE)
        host, port, request = _read_request(head)
    except asyncio.LimitOverrunError:
        raise _Refusal(f"431 The headers are over the limit of {MAX_HEAD_BYTES // 1024} KiB") from None
    except ValueError:
        raise _Refusal("400 The runner's proxy takes CONNECT, or a request for an http:// address") from None
    far_reader, far_writer = await _connect(host, port)
    with contextlib.closing(far_writer):
        if request is None:
            writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
        else:
            far_writer.write(request)
        await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


async def _serve(listener: socket.socket) -> None:
    room = asyncio.Semaphore(MAX_CONNECTIONS)

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            try:
                if room.locked():
                    raise _Refusal(f"503 The job is over the limit of {MAX_CONNECTIONS} connections")
                async with room:
                    await _relay(reader, writer)
            except _Refusal as refusal:
                writer.write(f"HTTP/1.1 {refusal}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())

    server = await asyncio.start_server(answer, sock=listener, limit=MAX_HEAD_BYTES)
    await server.serve_forever()


def _end_with_stdin() -> None:
    sys.stdin.buffer.read()
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_stdin, daemon=True).start()
    asyncio.run(_serve(socket.socket(fileno=int(sys.argv[1]))))
