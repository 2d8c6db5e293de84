"""What this machine is made of, as far as the runner may use it."""

import contextlib
import math
import platform
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from dgl_runner.machine.gpus import Gpu
from dgl_runner.protocol import Hardware
from dgl_runner.text import MAX_NAME_CHARS

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def describe(gpus: Sequence[Gpu]) -> Hardware:
    return Hardware(
        os=f"{platform.system()} {platform.release()} {platform.machine()}"[:MAX_NAME_CHARS],
        cpu=_cpu_name()[:MAX_NAME_CHARS],
        cores=min([_usable_cores(), *_core_limits()]),
        memory_bytes=min([psutil.virtual_memory().total, *_memory_limits()]),
        gpus=[gpu.name for gpu in gpus],
        gpu_driver=gpus[0].driver if gpus else None,
    )


def _cpu_name() -> str:
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open(errors="replace") as lines:
        for line in lines:
            key, _, value = line.partition(":")
            if key.strip() == "model name":
                return " ".join(value.split())
    return platform.processor() or platform.machine() or "unknown"


def _usable_cores() -> int:
    process = psutil.Process()
    if hasattr(process, "cpu_affinity"):
        return len(process.cpu_affinity())
    return psutil.cpu_count() or 1


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and those above it, in either version of the layout."""
    with contextlib.suppress(OSError):
        for line in _MEMBERSHIP.read_text(errors="replace").splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(name.lstrip("/"))
                yield from (_CGROUPS / (controllers and controller) / path for path in (own, *own.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """Empty where there is no such file, or no limit."""
    with contextlib.suppress(OSError, ValueError):
        numbers = [int(word) for name in names for word in (group / name).read_text().split()]
        return numbers if min(numbers) > 0 else []
    return []


def _core_limits() -> Iterator[int]:
    for group in _groups("cpu"):
        if share := _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            yield math.ceil(share[0] / share[-1])


def _memory_limits() -> Iterator[int]:
    for group in _groups("memory"):
        yield from _numbers(group, "memory.max") or _numbers(group, "memory.limit_in_bytes")
