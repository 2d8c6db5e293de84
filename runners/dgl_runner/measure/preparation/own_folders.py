"""Gives each side a temporary folder and caches of its own. What one built must never serve the other."""

import contextlib
import os
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from dgl_runner import system
from dgl_runner.protocol import Side

_TEMPORARY = ("TMPDIR", "TEMP", "TMP")
BUILD_CACHES = ("DGL_CACHE_DIR", "CARGO_TARGET_DIR", "TORCH_EXTENSIONS_DIR")
VARIABLES = (*_TEMPORARY, *BUILD_CACHES, "HOME", "XDG_CACHE_HOME")
"""Those that differ between the sides."""

# What these hold is downloaded, or is found by the hash of its content.
_SHARED_CACHES = ("pip", "uv", "huggingface", "torch", "go-build", "ccache", "sccache", "ms-playwright")
_INSTALLED_INTO = ("bin", "go/bin", ".cargo/bin", ".local/bin", ".local/lib/python*/site-packages")
"""In a home folder. Each side gets its own, with links to what the real one holds."""
_LONGEST_TEMPORARY = 70
"""A socket's path has at most 107 bytes, and multiprocessing adds 32."""


def prepare(
    side: Side, folder: Path, given: Mapping[str, str], cleanup: contextlib.ExitStack
) -> dict[str, str]:
    """Makes them in `folder`, and gives the variables that replace those `given`."""
    temporary, cache = folder / "tmp", folder / "home" / ".cache"
    cache.mkdir(parents=True)
    if len(bytes(temporary)) > _LONGEST_TEMPORARY:
        temporary = Path(
            cleanup.enter_context(tempfile.TemporaryDirectory(prefix="", ignore_cleanup_errors=True))
        )
    temporary.mkdir(exist_ok=True)
    own = dict.fromkeys(_TEMPORARY, str(temporary)) | {"XDG_CACHE_HOME": str(cache)}
    for name in filter(given.get, BUILD_CACHES):
        own[name] = str(Path(given[name], side))
    if "DGL_CACHE_DIR" in own:
        Path(own["DGL_CACHE_DIR"]).mkdir(parents=True, exist_ok=True)
    if "HOME" in system.INHERITED_VARIABLES and os.path.isdir(home := given.get("HOME", "")):  # noqa: PTH112
        _stand_in(Path(home), cache.parent)
        moved = {str(Path(home, name)): str(cache.parent / name) for name in _INSTALLED_INTO}
        if not moved.keys().isdisjoint(searched := given.get("PATH", "").split(os.pathsep)):
            own["PATH"] = os.pathsep.join(moved.get(each, each) for each in searched)
        _link(Path(given.get("XDG_CACHE_HOME") or Path(home, ".cache")), cache, _SHARED_CACHES)
        own["HOME"] = str(cache.parent)
    return own


def _stand_in(home: Path, target: Path) -> None:
    found = [path.relative_to(home) for pattern in _INSTALLED_INTO for path in home.glob(f"{pattern}/")]
    wanted = [*found, *(Path(name) for name in _INSTALLED_INTO if "*" not in name)]
    folders = {folder for path in wanted for folder in (path, *path.parents) if (home / folder).is_dir()}
    for folder in folders:
        (target / folder).mkdir(parents=True, exist_ok=True)
    for folder in folders:
        names = [
            path.name for path in (home / folder).glob("*") if not (target / folder / path.name).exists()
        ]
        _link(home / folder, target / folder, names)


def _link(source: Path, target: Path, names: Collection[str]) -> None:
    for name in names:
        if os.path.exists(source / name):  # noqa: PTH110 - Path.exists raises where it may not look
            (target / name).symlink_to((source / name).absolute())
