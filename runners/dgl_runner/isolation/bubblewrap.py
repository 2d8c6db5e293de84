"""The sandbox on Linux."""

import functools
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dgl_runner.isolation import view
from dgl_runner.isolation.access import Access, Mount, Unusable

NAME = "bubblewrap"

_APART = ("--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent", "--as-pid-1")
_PRIVATE_FOLDERS = (Path("/tmp"), Path("/var/tmp"))
_SEARCH_PERIOD = 2
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


class _Layer(NamedTuple):
    option: str
    source: Path | None
    """None for an empty folder."""


class Bubblewrap:
    def __init__(self, python: str, variables: Mapping[str, str], other_pythons: Iterable[str] = ()) -> None:
        """Tries it out. Raises `Unusable`."""
        if sys.platform != "linux":
            raise Unusable("There is one only on Linux.")
        program = shutil.which("bwrap")
        if program is None:
            raise Unusable("bubblewrap is not installed: there is no `bwrap` on PATH.")
        self._program, self._variables = program, variables
        self.tools = view.tools([python, *other_pythons], variables)
        home = Path(variables.get("HOME", ""))
        taken = (*view.SYSTEM, Path("/dev"), Path("/proc"))
        fits = home.is_absolute() and len(home.parts) > 1 and not any(map(home.is_relative_to, taken))
        # At its usual path, where Python looks for what `pip install --user` has installed.
        self.home = home if fits else Path("/home/job")
        with tempfile.TemporaryDirectory(prefix="dgl-sandbox-") as name:
            code, output = self.try_out(Access(Path(name), [], Path(name)), [python, "-c", ""])
        if code:
            cause = output.strip()[-500:] or f"exit code {code}"
            raise Unusable(f"bubblewrap does not work here: {cause}{_apparmor_advice(program)}")

    def try_out(self, access: Access, argv: Sequence[str]) -> tuple[int, str]:
        """Run one of the runner's own commands, and give its exit code and errors."""
        access.home.mkdir()
        access.tmp.mkdir()
        done = subprocess.run(
            [*self.wrapper(access), *argv],
            env=self._variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
        return done.returncode, done.stderr

    def wrapper(self, access: Access) -> list[str]:
        """What to put before a command. The thread that starts it must outlive it."""
        layers = dict.fromkeys(_PRIVATE_FOLDERS, _Layer("--bind", access.tmp))
        layers[self.home] = _Layer("--bind", access.home)
        resolver = Path("/etc/resolv.conf").resolve()
        shown = [Mount(path) for path in (*view.SYSTEM, resolver, *self.tools) if path.exists()]
        _show(
            layers,
            [*shown, *access.granted, *(Mount(path, True) for path in access.own), Mount(access.scripts)],
        )
        searched = [*self.tools, *(mount.path for mount in access.granted)]
        _cover(layers, [*access.hidden, *_private(tuple(searched), time.monotonic() // _SEARCH_PERIOD)])
        argv = [self._program, *_APART, *(["--share-net"] if access.network else [])]
        argv += ["--proc", "/proc", "--dev", "/dev"]
        for device in [*Path("/dev").glob("nvidia*"), Path("/dev/dxg")] if access.gpus else []:
            argv += ["--dev-bind-try", str(device), str(device)]
        for target, (option, source) in sorted(layers.items()):
            if not _adds_nothing(layers, target):  # each mount makes the start slower
                argv += [option, *([str(source)] if source else []), str(target)]
        for target in [*(target for target, layer in layers.items() if layer.source is None), Path("/")]:
            argv += ["--remount-ro", str(target)]
        return [*argv, "--chdir", "/", "--"]


def _apparmor_advice(program: str) -> str:
    if not os.access(_APPARMOR_SWITCH, os.R_OK) or _APPARMOR_SWITCH.read_text().strip() != "1":
        return ""
    profile = f"abi <abi/4.0>, profile bwrap {os.path.realpath(program)} flags=(unconfined) {{ userns, }}"
    return (
        "\nAppArmor gives user namespaces only to programs whose profile allows them. To add one, as root:\n"
        f"  echo {shlex.quote(profile)} > /etc/apparmor.d/bwrap\n"
        "  apparmor_parser --replace /etc/apparmor.d/bwrap\n"
    )


@functools.lru_cache(1)
def _private(folders: tuple[Path, ...], _period: float) -> list[Path]:
    """Short jobs share a search. It could not cover what appears while a job runs, in any case."""
    return list(view.private(folders))


def _above(layers: Mapping[Path, _Layer], path: Path) -> Path | None:
    return next((parent for parent in path.parents if parent in layers), None)


def _through(layers: Mapping[Path, _Layer], path: Path) -> Path | None:
    """The machine's file that the layers above a path put there."""
    above = _above(layers, path)
    source = above and layers[above].source
    return source.joinpath(*path.parts[len(above.parts) :]) if above and source else None


def _adds_nothing(layers: Mapping[Path, _Layer], target: Path) -> bool:
    own, above = layers[target], _above(layers, target)
    is_alike = above is not None and own.option == layers[above].option == "--ro-bind"
    return is_alike and _through(layers, target) == own.source


def _show(layers: dict[Path, _Layer], mounts: Iterable[Mount]) -> None:
    """Under the name that was given, and under the real one, to which links lead."""
    resolved = [(mount, mount.path.resolve()) for mount in mounts]
    wanted = {path: (mount, source) for mount, source in resolved for path in (mount.path, source)}
    for target, (mount, source) in sorted(wanted.items(), key=lambda item: item[0].parts):
        present = _through(layers, target)
        if present and present != source and present.resolve() == source:
            continue  # A link that is visible already, and cannot be mounted on.
        layers[target] = _Layer("--bind" if mount.writable else "--ro-bind", source)


def _cover(layers: dict[Path, _Layer], hidden: Iterable[Path]) -> None:
    """Wherever a layer shows a hidden path. What has a layer of its own below that path stays."""
    shown = [(target, layer.source) for target, layer in layers.items() if layer.source]
    for path in sorted({path.resolve() for path in hidden if os.path.exists(path)}):  # noqa: PTH110
        cover = _Layer("--tmpfs", None) if path.is_dir() else _Layer("--ro-bind", Path(os.devnull))
        for target, source in shown:
            if path.parts[: len(source.parts)] == source.parts:
                place = target.joinpath(*path.parts[len(source.parts) :])
                if path == source or _through(layers, place) == path:
                    layers[place] = cover
