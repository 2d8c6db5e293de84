"""The NVIDIA GPUs that this runner may use, as `nvidia-smi` reports them."""

import contextlib
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from dgl_runner.protocol import MAX_GPUS
from dgl_runner.text import MAX_NAME_CHARS

LEAST_DRIVER = 450
"""The first that knows of MIG."""
VISIBLE_VARIABLE = "CUDA_VISIBLE_DEVICES"

_PATIENCE = 30
_FIELDS = "index,uuid,name,driver_version,pstate,mig.mode.current"
_ROW = re.compile(
    r"^(?P<index>[0-9]+), (?P<uuid>GPU-[\w-]+), (?P<name>.+), (?P<driver>[0-9][\w.]*), (?P<state>[^,\n]+)"
    r", (?P<mig>[^,\n]+)$",
    re.MULTILINE | re.ASCII,
)
_LISTED = re.compile(
    r"^(?:GPU [0-9]+: .*|[ \t]+(?P<slice>MIG(?: \S+)?) +Device +[0-9]+:) \(UUID: (?P<uuid>[\w/-]+)\)",
    re.MULTILINE,
)
_BROKEN = ("[GPU requires reset]", "[GPU is lost]")
"""In place of the performance state. Such a card still gives its name and its UUID."""


@dataclass(frozen=True)
class Gpu:
    uuid: str
    """CUDA and `nvidia-smi` may count devices in different orders, so a job is never given an index."""
    name: str
    driver: str


@dataclass(frozen=True)
class Survey:
    gpus: list[Gpu]
    absence: str = ""
    """Why there is none."""


def old_driver() -> Survey | None:
    """A survey without GPUs, if the driver is too old to be asked for one."""
    version = _ask("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
    if (found := re.match(r"([0-9]+)\.[0-9.]+", version)) and int(found[1]) < LEAST_DRIVER:
        return Survey([], f"The NVIDIA driver is {found[0]}; install {LEAST_DRIVER} or newer.")
    return None


def discover() -> Survey:
    if (program := shutil.which("nvidia-smi")) is None:
        return Survey([], "There is no `nvidia-smi` on PATH.")
    # The exit code is of no use: with one GPU lost, it may fail and yet list the others.
    output = _ask(program, f"--query-gpu={_FIELDS}", "--format=csv,noheader")
    rows = list(_ROW.finditer(output))
    slices = _slices(_ask(program, "-L")) if any(row["mig"] == "Enabled" for row in rows) else {}
    devices = {row["index"]: _devices_of(row, slices) for row in rows}
    usable = [gpu for each in devices.values() for gpu in each]
    if not usable:
        return Survey([], f"`nvidia-smi` lists none that a job can use: {_fault(rows, output)}")
    visible = os.environ.get(VISIBLE_VARIABLE)
    found = usable if visible is None else _chosen(devices, visible)
    return Survey(found[:MAX_GPUS], "" if found else f"{VISIBLE_VARIABLE}={visible} leaves none.")


def _ask(*argv: str) -> str:
    try:
        process = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        )
    except OSError as error:
        return str(error)
    try:
        return process.communicate(timeout=_PATIENCE)[0]
    except subprocess.TimeoutExpired:
        process.kill()
        # Not for ever, as `subprocess.run` would: no signal ends a process that is stuck in the driver.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=1)
        return f"it gave no answer in {_PATIENCE:g} s."


def _devices_of(row: re.Match[str], slices: dict[str, list[tuple[str, str]]]) -> list[Gpu]:
    """In MIG mode CUDA can use a card's slices alone, and it may have none."""
    if row["state"] in _BROKEN:
        return []
    parts = slices.get(row["uuid"], []) if row["mig"] == "Enabled" else [("", row["uuid"])]
    return [
        Gpu(uuid, f"{row['name']} {part}".strip()[:MAX_NAME_CHARS], row["driver"]) for part, uuid in parts
    ]


def _fault(rows: list[re.Match[str]], output: str) -> str:
    if not rows:
        return output.strip().partition("\n")[0][:300] or "it says nothing."
    name, state = rows[0]["name"][:300], rows[0]["state"]
    return f"{name} says {state}." if state in _BROKEN else f"{name} is in MIG mode, and has no MIG device."


def _slices(listing: str) -> dict[str, list[tuple[str, str]]]:
    """The name and the UUID of each MIG device, by its card's UUID."""
    found: dict[str, list[tuple[str, str]]] = {}
    card = ""
    for line in _LISTED.finditer(listing):
        if line["slice"]:
            found.setdefault(card, []).append((line["slice"], line["uuid"]))
        else:
            card = line["uuid"]
    return found


def _chosen(devices: dict[str, list[Gpu]], visible: str) -> list[Gpu]:
    """As CUDA reads it: indexes or starts of UUIDs, up to the first that names no device."""
    chosen: list[Gpu] = []
    for item in map(str.strip, visible.split(",")):
        named = [gpu for each in devices.values() for gpu in each if item and gpu.uuid.startswith(item)]
        if item not in devices and len(named) != 1:
            break
        chosen += devices.get(item, named)
    return list(dict.fromkeys(chosen))


def make_device_files() -> None:
    """CUDA makes /dev/nvidia-uvm on first use, through a privileged helper that a sandbox cannot run."""
    if (helper := shutil.which("nvidia-modprobe")) and not Path("/dev/nvidia-uvm").exists():
        _ask(helper, "--unified-memory", "--create-nvidia-device-file=0")
