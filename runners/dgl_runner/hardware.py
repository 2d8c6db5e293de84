"""What this machine is made of."""

import contextlib
import platform
import subprocess
from pathlib import Path

import psutil

from dgl_runner.protocol import MAX_NAME_CHARS, Hardware

_MAX_GPUS = 64
_NVIDIA_SMI_TIMEOUT = 20


def describe() -> Hardware:
    return Hardware(
        os=f"{platform.system()} {platform.release()} {platform.machine()}"[:MAX_NAME_CHARS],
        cpu=_cpu_name()[:MAX_NAME_CHARS],
        cores=_usable_cores(),
        memory_bytes=psutil.virtual_memory().total,
        gpus=_gpu_names(),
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


def _gpu_names() -> list[str]:
    try:
        listing = subprocess.run(
            ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            errors="replace",
            timeout=_NVIDIA_SMI_TIMEOUT,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [line.strip()[:MAX_NAME_CHARS] for line in listing.splitlines() if line.strip()][:_MAX_GPUS]
