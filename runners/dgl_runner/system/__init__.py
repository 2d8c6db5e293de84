"""What differs between operating systems. The rest of the runner imports it from here alone."""

import sys

if sys.platform == "win32":
    from dgl_runner.system import windows as _os
    from dgl_runner.system.windows_guard import APART, Guard
    from dgl_runner.system.windows_tree import ProcessTree, end_strays, marking_children
else:
    from dgl_runner.system import posix as _os
    from dgl_runner.system.posix_guard import APART, Guard
    from dgl_runner.system.posix_tree import ProcessTree, end_strays, marking_children

__all__ = ["APART", "Guard", "ProcessTree", "end_strays", "marking_children"]

DEFAULT_SHELL = _os.DEFAULT_SHELL
DRAIN_SIGNAL = _os.DRAIN_SIGNAL
INHERITED_VARIABLES = _os.INHERITED_VARIABLES
JOB_VARIABLES = _os.JOB_VARIABLES
LABEL = _os.LABEL
UNFIT_FOR_WORK_DIR = _os.UNFIT_FOR_WORK_DIR
VENV_SCRIPTS = _os.VENV_SCRIPTS

copy_file = _os.copy_file
describe_exit = _os.describe_exit
free_inodes = _os.free_inodes
hand_down = _os.hand_down
is_link = _os.is_link
long_path = _os.long_path
make_link = _os.make_link
offer_python = _os.offer_python
split_command = _os.split_command
take_variable = _os.take_variable
variable_name = _os.variable_name
