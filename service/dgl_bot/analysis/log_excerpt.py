"""The lines of a log that tell why it failed."""

import re

from dgl_bot.store.logs.lines import ESCAPES
from dgl_runner.protocol import PREFIX

TAIL_BYTES = 256 * 1024
_MAX_LINES = 30
_MAX_LINE_CHARS = 240
_LAST_LINES = 8
_ERROR_LINE = re.compile(
    r"(?i:\b(?:error|fatal|panic|failed|failure)\b)|(?:Error|Exception):|^Traceback|^E {3}"
    r"|Segmentation fault|undefined reference|not found|No such file|\*\*\*|:\d+:\d+:? |^[A-Z]+\d{3} "
)


def error_excerpt(tail: bytes) -> str:
    """The last command's output: all of it if it is short, else its first errors and its end."""
    text = ESCAPES.sub(b"", tail).decode(errors="replace")
    # A progress bar rewrites its line; only the last state was ever seen.
    lines = [line.rstrip().rpartition("\r")[2][:_MAX_LINE_CHARS] for line in text.split("\n")]
    lines = [line for line in lines if line and not line.startswith(PREFIX)]
    start = max((index for index, line in enumerate(lines) if line.startswith("$ ")), default=0)
    lines = lines[start:]
    if len(lines) <= _MAX_LINES:
        return "\n".join(lines)
    chosen = {0, *range(len(lines) - _LAST_LINES, len(lines))}
    for index, line in enumerate(lines):
        if _ERROR_LINE.search(line) and len(chosen) <= _MAX_LINES - 4:
            chosen.update(range(max(0, index - 1), min(len(lines), index + 3)))
    shown = []
    for index in sorted(chosen):
        shown += [lines[index]] if index == 0 or index - 1 in chosen else ["…", lines[index]]
    return "\n".join(shown)
