"""Files that live outside the package in the repository, and inside it in a wheel."""

from pathlib import Path


def bundled(relative: str) -> Path:
    """Find a file or folder by its path from the repository's root."""
    package = Path(__file__).resolve().parent
    in_wheel = package / "_bundled"
    return (in_wheel if in_wheel.is_dir() else package.parents[1]) / relative
