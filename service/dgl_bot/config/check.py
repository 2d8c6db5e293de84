"""`dgl-bot check`."""

from collections.abc import Collection
from pathlib import Path

from dgl_bot.config import pipeline, reader, settings
from dgl_bot.config.local import unusable


def default_files() -> list[Path]:
    names = (pipeline.FILE_NAME, settings.FILE_NAME)
    if found := [Path(name) for name in names if Path(name).exists()]:
        return found
    raise reader.FileError(f"There is neither {' nor '.join(names)} here; name the file to check.")


def check(path: Path) -> str:
    """Says what a valid file holds. Its keys tell which kind it is, and failing that its name."""
    document = reader.parse(settings.read_file(path), str(path))
    keys = {key.lower() for key in document.values}
    as_settings, as_pipeline = (
        len(keys & m.model_fields.keys()) for m in (settings.Settings, pipeline.Pipeline)
    )
    if as_settings > as_pipeline or (as_settings == as_pipeline and path.name == settings.FILE_NAME):
        found = settings.read_settings(path)
        if not document.values:
            raise reader.FileError(f"{path}: it is empty; `dgl-bot init` writes a first one")
        listed = _listed(repositories=found.repositories, instances=found.instances)
        # Only a warning: the file may be meant for another machine.
        causes = (unusable(repository.path) for repository in found.repositories.values() if repository.path)
        return f"{path}: valid settings{listed}" + "".join(
            f"\n  warning: {cause}" for cause in causes if cause
        )
    read = document.validate(pipeline.Pipeline)
    return f"{path}: a valid pipeline" + _listed(stages=[s.name for s in read.stages], suites=read.suites)


def _listed(**groups: Collection[str]) -> str:
    return "".join(f"\n  {title}: {', '.join(names)}" for title, names in groups.items() if names)
