"""Downloads a build's artifacts. They are a job's work, so they go only into folders that are empty."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from dgl_bot.cli.remote.client import Client, ServiceError
from dgl_runner.outputs.artifacts import unpack
from dgl_runner.workspace.paths import PathError


def download(client: Client, path: str, stage: str | None, folder: Path) -> Iterator[tuple[str, Path, int]]:
    """Each stage's name, its folder, and how many files it has. Without `stage`, each gets its own."""
    stages = client.get(path)["stages"]
    having = [each["name"] for each in stages if each["has_artifacts"]]
    if stage is None and not having:
        raise ServiceError("No stage of this build has artifacts.")
    targets = {stage: folder} if stage is not None else _folders(having, folder)
    for target in targets.values():
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise ServiceError(f"{target} is not an empty folder. Name another.")
    for name, target in targets.items():
        with tempfile.TemporaryDirectory() as scratch:
            with (archive := Path(scratch, "artifacts.tar.gz")).open("wb") as file:
                file.writelines(client.download(f"{path}/artifacts", stage=name))
            target.mkdir(parents=True, exist_ok=True)
            try:
                yield name, target, len(unpack(archive, target.resolve(), lambda: None))
            except PathError as error:
                raise ServiceError(f"The artifacts of {name} cannot be unpacked: {error}") from None


def _folders(names: list[str], folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for number, name in enumerate(names, 1):
        plain = re.sub(r"[^\w.+]+", "-", name).strip("-.") or "stage"
        is_taken = any(other.name.lower() == plain.lower() for other in found.values())
        found[name] = folder / (f"{plain}~{number}" if is_taken else plain)
    return found
