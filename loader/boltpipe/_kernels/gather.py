"""Copy chosen rows of a table. Rows are plain bytes, so one kernel serves every dtype."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boltpipe._kernels.machine import LINE, copy_bytes, finish_streaming, kernel, prefetch_far, stream_line

Bytes = NDArray[np.uint8]

# Past this size the result would only push itself out of the cache, so it is written around it.
STREAM_FROM = 16 << 20
_BYTES_AHEAD = 4096


@kernel
def _copy_rows(table: Bytes, num_rows: int, width: int, ids: NDArray[Any], out: Bytes) -> int:
    """Like `_stream_rows`, returns the place of the first id that is out of range, or -1."""
    ahead = min(_BYTES_AHEAD // max(width, 1) + 1, 32)
    for i in range(len(ids)):
        row = ids[i]
        if row < 0 or row >= num_rows:
            return i
        at, to = row * width, i * width
        # One line is asked for with each line written. A burst of requests would stall the writes.
        coming = ids[np.uint64(min(i + ahead, len(ids) - 1))] * width
        prefetch_far(table, coming + width - 1)
        if width < LINE:
            prefetch_far(table, coming)
            copy_bytes(out, to, table, at, width)
            continue
        for line in range((width + LINE - 1) // LINE):
            offset = min(line * LINE, width - LINE)
            prefetch_far(table, coming + line * LINE)
            copy_bytes(out, to + offset, table, at + offset, LINE)
    return -1


@kernel
def _stream_rows(table: Bytes, num_rows: int, width: int, ids: NDArray[Any], out: Bytes, seam: Bytes) -> int:
    """Write whole cache lines only. `seam` collects the line in which one row ends and the next begins."""
    ahead = min(_BYTES_AHEAD // width + 1, 32)
    written = held = 0
    for i in range(len(ids)):
        row = ids[i]
        if row < 0 or row >= num_rows:
            return i
        at = row * width
        stop = at + width
        coming = ids[min(i + ahead, len(ids) - 1)] * width
        last = coming + width - 1
        prefetch_far(table, coming)
        prefetch_far(table, last)
        if held:
            coming += LINE
            prefetch_far(table, min(coming, last))
            copy_bytes(seam, LINE, table, at, LINE)
            stream_line(out, written, seam, LINE - held)
            written += LINE
            at += LINE - held
        while at + LINE <= stop:
            coming += LINE
            prefetch_far(table, min(coming, last))
            stream_line(out, written, table, at)
            written += LINE
            at += LINE
        held = stop - at
        copy_bytes(seam, 0, table, stop - LINE, LINE)
    copy_bytes(out, written, seam, LINE - held, held)
    finish_streaming()
    return -1


def gather_rows(table: Bytes, num_rows: int, ids: NDArray[Any], out: Bytes) -> None:
    """Copy the rows `ids` of `table` to `out`, which has exactly the room for them."""
    width = len(table) // max(num_rows, 1)
    if num_rows and len(out) != len(ids) * width:
        raise ValueError(f"{len(ids)} rows of {width} bytes do not fill {len(out)} bytes")
    if len(out) >= STREAM_FROM and width >= LINE and out.ctypes.data % LINE == 0:
        bad = _stream_rows(table, num_rows, width, ids, out, np.empty(2 * LINE, np.uint8))
    else:
        bad = _copy_rows(table, num_rows, width, ids, out)
    if bad >= 0:
        raise IndexError(f"id {ids[bad]} is out of range for a feature of {num_rows} rows")
