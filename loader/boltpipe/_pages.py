"""Huge pages for large tables. With small ones, nearly every random row also misses the address cache.

NumPy asks Linux for them when it allocates, and torch does not. Linux 6.1 can change a table over in place.
"""

import contextlib
import ctypes
import functools
import mmap
import sys
from pathlib import Path

WORTH_HUGE_PAGES = 16 << 20
_MADV_COLLAPSE = 25
_SETTINGS = Path("/sys/kernel/mm/transparent_hugepage")
# Bits of an entry in /proc/self/pagemap.
_PRESENT, _FILE_OR_SHARED, _EXCLUSIVE = 1 << 63, 1 << 61, 1 << 56


@functools.cache
def _huge_page_size() -> int:
    """0 where there are none, or where the machine's owner has turned them off."""
    with contextlib.suppress(OSError):
        if sys.platform == "linux" and "[never]" not in (_SETTINGS / "enabled").read_text():
            return int((_SETTINGS / "hpage_pmd_size").read_text())
    return 0


def use_huge_pages(address: int, size: int) -> None:
    """Costs about one copy of the memory. Its contents and address stay. A refusal changes nothing."""
    if size < WORTH_HUGE_PAGES or not (huge := _huge_page_size()):
        return
    madvise = ctypes.CDLL(None).madvise
    with contextlib.suppress(OSError), Path("/proc/self/pagemap").open("rb", buffering=0) as pagemap:
        for start in range(-(-address // huge) * huge, address + size - huge + 1, huge):
            pagemap.seek(start // mmap.PAGESIZE * 8)
            entry = int.from_bytes(pagemap.read(8), sys.byteorder)
            # A file would be read whole, and memory that a forked process shares would be doubled.
            if entry & (_PRESENT | _FILE_OR_SHARED | _EXCLUSIVE) != _PRESENT | _EXCLUSIVE:
                return
            madvise(ctypes.c_void_p(start), ctypes.c_size_t(huge), _MADV_COLLAPSE)
