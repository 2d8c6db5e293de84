"""Messages between a loader and its workers.

Tensors travel as bytes over a socket. Unlike a shared-memory file for each tensor, that leaves nothing
behind when a process is killed, and uses up no file descriptors however many batches the user keeps.
"""

import io
import pickle
import socket
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from boltpipe._buffers import POOLED_FROM, BufferPool
from boltpipe._storage import from_numpy, to_numpy

_HEADER = struct.Struct("<QQ")
_BYTE = np.dtype(np.uint8)

Message = tuple[Any, list[Any]]


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        plain = type(value) is torch.Tensor and value.is_cpu and value.layout == torch.strided
        if plain and not value.requires_grad and not value.is_quantized:
            return from_numpy, (to_numpy(value.contiguous()), value.dtype)
        return NotImplemented


def encode(value: Any) -> list[Any]:
    """The pieces to send for `value`. Large arrays are pieces of their own, and are not copied."""
    large: list[memoryview] = []

    def stays_inline(buffer: pickle.PickleBuffer) -> bool:
        if memoryview(buffer).nbytes < POOLED_FROM:
            return True
        large.append(buffer.raw())
        return False

    body = io.BytesIO()
    _Pickler(body, 5, buffer_callback=stays_inline).dump(value)
    sizes = struct.pack(f"<{len(large)}Q", *map(len, large))
    return [_HEADER.pack(body.tell(), len(large)) + sizes + body.getvalue(), *large]


def decode(message: Message) -> Any:
    return pickle.loads(message[0], buffers=message[1])


def send(channel: socket.socket, pieces: list[Any]) -> None:
    for piece in pieces:
        channel.sendall(piece)


def receive(channel: socket.socket, pool: BufferPool, peer_is_alive: Callable[[], bool]) -> Message:
    """Read one message. Raises EOFError if the other side has gone."""

    def read(size: int) -> Any:
        array = pool.empty(size, _BYTE)
        rest = array.data
        while len(rest):
            try:
                count = channel.recv_into(rest)
            except TimeoutError:
                # A process that the peer forked can hold the socket open after the peer's death.
                if peer_is_alive():
                    continue
                count = 0
            if count == 0:
                raise EOFError
            rest = rest[count:]
        return array

    body_size, count = _HEADER.unpack(read(_HEADER.size))
    sizes = struct.unpack(f"<{count}Q", read(8 * count))
    return read(body_size), [read(size) for size in sizes]
