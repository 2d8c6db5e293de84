"""`python -m dgl_runner.measure PLAN.json RESULT.json`: how the runner starts a comparison."""

import sys
from pathlib import Path

from pydantic import ValidationError

from dgl_runner.measure.driver import compare
from dgl_runner.measure.plan import Plan
from dgl_runner.result_lines import lines_of


def _say(line: str) -> None:
    sys.stdout.buffer.write(line.encode(errors="backslashreplace") + b"\n")
    sys.stdout.buffer.flush()


def main() -> None:
    """Exits with 0 once it has written a result, whatever that result says."""
    if len(sys.argv) != 3:
        sys.exit("Usage: python -m dgl_runner.measure PLAN.json RESULT.json")
    plan_file, result_file = map(Path, sys.argv[1:])
    try:
        plan = Plan.model_validate_json(plan_file.read_text(encoding="utf-8"))
    except (OSError, UnicodeError, ValidationError) as error:
        sys.exit(f"The plan {plan_file} cannot be read: {error}")
    sys.executable = plan.drivers_python or sys.executable
    unfinished = result_file.with_name(f"{result_file.name}.part")
    unfinished.write_bytes(b"".join(lines_of(compare(plan, _say))))
    unfinished.replace(result_file)


if __name__ == "__main__":
    main()
