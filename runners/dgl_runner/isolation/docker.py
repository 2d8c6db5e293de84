"""The Docker engine, through its own client, so that contexts and registry logins apply as usual."""

import contextlib
import csv
import hashlib
import io
import json
import logging
import os
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dgl_runner.isolation import view
from dgl_runner.isolation.access import Access, Unusable
from dgl_runner.protocol import Environment

_PATIENCE = 120
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_RECORD = "container.json"
"""In a job's folder for as long as something of its container may be left."""
_LIMITS = ("--security-opt=no-new-privileges", "--cap-drop=NET_RAW", "--cap-drop=MKNOD", "--log-driver=none")

_log = logging.getLogger(__name__)


class DockerError(Exception):
    pass


class Image(NamedTuple):
    variables: dict[str, str]
    is_from_registry: bool
    """It was pulled or pushed under this name, or the engine cannot tell."""
    digests: list[str]


def _repository(image: str) -> str:
    """Without its tag or digest, and in the short form that the engine uses for Docker Hub."""
    return re.sub(r"^((index\.)?docker\.io/)?(library/)?|(:[^/@]*)?(@.*)?$", "", image)


def _mount(*fields: str) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(fields)
    return f"--mount={line.getvalue()}"


def _bind(source: Path, target: Path, writable: bool) -> str:
    return _mount("type=bind", f"source={source}", f"target={target}", *([] if writable else ["readonly"]))


def _granted(access: Access) -> list[str]:
    """The runner's mounts, with what is hidden in them covered."""
    mounts = {mount.path: _bind(mount.path, mount.path, mount.writable) for mount in access.granted}
    private = (*access.hidden, *view.private(mounts))
    for path in sorted({path.resolve() for path in private if os.path.exists(path)}):  # noqa: PTH110
        for shown in (mount.path for mount in access.granted if path.is_relative_to(mount.path.resolve())):
            place = shown / path.relative_to(shown.resolve())
            empty = _mount("type=tmpfs", f"target={place}", "tmpfs-mode=755")
            mounts[place] = empty if path.is_dir() else _bind(Path(os.devnull), place, False)
    return list(mounts.values())


class Docker:
    def __init__(self) -> None:
        """Tries it out. Raises `Unusable`."""
        if sys.platform != "linux":
            raise Unusable("Images run only on Linux.")
        program = shutil.which("docker")
        if program is None:
            raise Unusable("There is no `docker` on PATH.")
        self.program = program
        try:
            self.version = self._ask("version", "--format={{.Server.Version}}", patience=20)
            facts = self._ask("info", "--format={{.SecurityOptions}} {{.DriverStatus}}", patience=20)
        except DockerError as error:
            raise Unusable(f"The engine does not answer: {error}") from error
        self.gives_all_a_digest = "io.containerd.snapshotter" in facts
        """Also an image that was built here."""
        self._own_user = "0:0" if "rootless" in facts else f"{os.getuid()}:{os.getgid()}"

    def _ask(self, *arguments: str, patience: float = _PATIENCE) -> str:
        try:
            done = subprocess.run(
                [self.program, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=patience,
                start_new_session=True,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise DockerError(str(error)) from error
        if done.returncode:
            raise DockerError(done.stderr.strip()[-500:] or f"exit code {done.returncode}")
        return done.stdout.strip()

    def inspect(self, image: str) -> Image | None:
        """None if the engine lacks it."""
        fields = "--format=[{{json .Config.Env}}, {{json .RepoDigests}}]"
        try:
            variables, digests = json.loads(self._ask("image", "inspect", fields, image))
        except DockerError:
            return None
        entries = (entry.partition("=") for entry in variables or ())
        return Image(
            {"PATH": _DEFAULT_PATH} | {name: value for name, _, value in entries},
            _repository(image) in map(_repository, digests or ()),
            digests or [],
        )

    def prepare(self, access: Access, environment: Environment, lent: Mapping[Path, Path]) -> list[str]:
        """The start of a command that runs the job's container; the arguments of its `sh` follow.

        `lent` has more read-only folders, by their paths inside. Raises `DockerError`.
        """
        assert environment.image
        name = (
            "dgl-job-" + hashlib.sha256(socket.gethostname().encode() + bytes(access.folder)).hexdigest()[:16]
        )
        handed_over = [str(path) for path in (*access.own, access.home)] if environment.user else []
        record = {"name": name, "image": environment.image, "handed_over": handed_over}
        (access.folder / _RECORD).write_text(json.dumps(record), encoding="utf-8")
        if environment.user:
            self._give(handed_over, environment.user, environment.image)
        argv = [self.program, "run", "--rm", "--interactive", "--init=false", f"--name={name}", *_LIMITS]
        argv += [f"--user={environment.user or self._own_user}", "--label=dgl-runner"]
        argv += [*_granted(access), _bind(access.scripts, access.scripts, False)]
        argv += [_bind(folder, folder, True) for folder in (*access.own, access.home)]
        argv += [_bind(source, target, False) for target, source in lent.items()]
        # An image from NVIDIA asks for all GPUs by itself, where theirs is the default runtime.
        argv += [
            f'--gpus="device={",".join(access.gpus)}"' if access.gpus else "--env=NVIDIA_VISIBLE_DEVICES=void"
        ]
        argv += [] if access.network else ["--network=none"]
        argv += [f"--shm-size={environment.shm_size}"] if environment.shm_size else []
        return [*argv, "--entrypoint=sh", environment.image]

    def _give(self, folders: Sequence[str], user: str, image: str) -> None:
        mounts = [_bind(Path(folder), Path(folder), True) for folder in folders]
        options = ["--rm", "--user=0:0", "--network=none", "--entrypoint=chown", *_LIMITS, *mounts]
        self._ask("run", *options, image, "-Rh", user, *folders, patience=10 * _PATIENCE)

    def release(self, folder: Path) -> None:
        """Remove a job's container if it is still there, and take its files back."""
        try:
            record = json.loads((folder / _RECORD).read_bytes())
        except (OSError, ValueError):
            return
        try:
            with contextlib.suppress(DockerError):  # Usually it has removed itself, or is doing so.
                self._ask("rm", "--force", "--volumes", record["name"])
            if record["handed_over"]:
                self._give(record["handed_over"], self._own_user, record["image"])
            (folder / _RECORD).unlink()
        except DockerError as error:
            _log.warning("Could not take back the files of container %s: %s", record["name"], error)
