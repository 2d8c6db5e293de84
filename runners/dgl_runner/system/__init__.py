"""What differs between operating systems. The rest of the runner imports it from here alone."""

from dgl_runner.system.posix import (
    DEFAULT_SHELL,
    INHERITED_VARIABLES,
    VENV_SCRIPTS,
    try_lock,
    write_launcher,
)

__all__ = ["DEFAULT_SHELL", "INHERITED_VARIABLES", "VENV_SCRIPTS", "try_lock", "write_launcher"]
