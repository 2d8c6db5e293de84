"""`dgl-bot check`."""

from collections.abc import Collection, Iterator
from pathlib import Path

from dgl_bot.config import pipeline, reader, settings
from dgl_bot.config.local import unusable
from dgl_bot.config.path_filter import idle
from dgl_bot.git import git


def default_files() -> list[Path]:
    names = (pipeline.FILE_NAME, settings.FILE_NAME)
    if found := [Path(name) for name in names if Path(name).exists()]:
        return found
    raise reader.FileError(f"There is neither {' nor '.join(names)} here; name the file to check.")


def check(path: Path) -> str:
    """Says what a valid file holds. Its keys tell which kind it is, and failing that its name."""
    document = reader.parse(settings.read_file(path), str(path))
    if not document.values:
        raise reader.FileError(
            f"{path}: it is empty; `dgl-bot init` writes a first pipeline file and settings"
        )
    keys = {key.lower() for key in document.values}
    as_settings, as_pipeline = (
        len(keys & m.model_fields.keys()) for m in (settings.Settings, pipeline.Pipeline)
    )
    if as_settings > as_pipeline or (as_settings == as_pipeline and path.name == settings.FILE_NAME):
        found = settings.read_settings(path)
        listed = _listed(repositories=found.repositories, instances=found.instances)
        # Only a warning: the file may be meant for another machine.
        causes = (unusable(repository.path) for repository in found.repositories.values() if repository.path)
        return f"{path}: valid settings{listed}" + "".join(
            f"\n  warning: {cause}" for cause in causes if cause
        )
    read = document.validate(pipeline.Pipeline)
    listed = _listed(stages=[cell.name for cell in read.cells], suites=read.suites)
    warnings = (*_never_run(read), *_idle_patterns(read, path.resolve().parent))
    return f"{path}: a valid pipeline{listed}" + "".join(f"\n  warning: {each}" for each in warnings)


def _never_run(read: pipeline.Pipeline) -> Iterator[str]:
    for key, event in (("tags", "tag"), ("schedule", "schedule"), ("branches", "push")):
        has_stage = any(event in cell.stage.when for cell in read.cells)
        if getattr(read, key) and not has_stage:
            yield f"no stage has `{event}` in its `when`, so `{key}` builds nothing"
        elif has_stage and not getattr(read, key) and event != "push":
            yield f"a stage has `{event}` in its `when`, but the file has no `{key}`"


def _idle_patterns(read: pipeline.Pipeline, folder: Path) -> Iterator[str]:
    """Only in a checkout. It is a warning, since a pull request may add the first such file."""
    if not (folder / ".git").exists() or not any(cell.stage.paths for cell in read.cells):
        return
    files = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")[:-1]
    submodules = [name for name in files if (folder / name).is_dir()]
    for title, patterns in dict.fromkeys(
        (cell.group or cell.name, tuple(cell.stage.paths)) for cell in read.cells
    ):
        for pattern in idle(patterns, files, submodules):
            yield f"`{pattern}`, in the `paths` of `{title}`, matches no file here"


def _listed(**groups: Collection[str]) -> str:
    return "".join(f"\n  {title}: {', '.join(names)}" for title, names in groups.items() if names)
