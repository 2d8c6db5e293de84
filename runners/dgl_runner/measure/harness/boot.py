"""The script that starts a worker in the project's interpreter: `python boot.py EVENT_PIPE`."""

import importlib
import importlib.util
import sys
from pathlib import Path

PACKAGE = "_dgl_measure"


def main() -> None:
    here = Path(__file__).parent
    # Python put this folder first on the path, where its modules would hide the project's.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here.resolve()]
    spec = importlib.util.spec_from_file_location(PACKAGE, here / "__init__.py")
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{PACKAGE}.worker").main(sys.argv[1])


if __name__ == "__main__":
    main()
