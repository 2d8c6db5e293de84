"""What differs between operating systems. The rest of the runner imports it from here alone."""

from dgl_runner.system.posix import (
    DEFAULT_SHELL,
    INHERITED_VARIABLES,
    VENV_SCRIPTS,
    describe_exit,
    try_lock,
    write_launcher,
)
from dgl_runner.system.posix_tree import ProcessTree

__all__ = [
    "DEFAULT_SHELL",
    "INHERITED_VARIABLES",
    "VENV_SCRIPTS",
    "ProcessTree",
    "describe_exit",
    "try_lock",
    "write_launcher",
]
