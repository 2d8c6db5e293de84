"""What people write for a variable. `dgl_runner.references` expands what comes out of here."""

import re
from collections.abc import Callable

from dgl_runner.references import DOLLAR, REFERENCE

_OF_ACTIONS = re.compile(r"\$\{\{\s*([\w.-]{0,100})")
_IN_ACTIONS = {
    "github.workspace": "WORKSPACE",
    "github.sha": "GIT_COMMIT",
    "github.ref_name": "DGL_BRANCH",
    "github.head_ref": "DGL_BRANCH",
    "github.base_ref": "DGL_TARGET",
    "github.event_name": "DGL_EVENT",
    "github.run_number": "BUILD_ID",
}
# Two dollars are make's, and stay. A name in small letters may be part of a password or an awk script.
_SIGN = re.compile(
    rf"\$\$+(?!\{{)|{REFERENCE.pattern}|(?P<open>\$\{{)|\$(?P<bare>[A-Z_][A-Z0-9_]+)\b|%(?P<of_cmd>[A-Za-z_]+)%"
    r"|(?P<command>\$\([a-z]+[ )])"
)
_OF_A_JOB = re.compile(
    r"HOME|PATH|USER|TMPDIR|LD_LIBRARY_PATH|WORKSPACE|GIT_COMMIT|BUILD_ID|VIRTUAL_ENV|(DGL|MATRIX)_\w+"
)


def matrix_variable(axis: str) -> str:
    return "MATRIX_" + axis.upper().replace("-", "_")


def refuse_expressions(text: str) -> None:
    """Those of GitHub Actions."""
    if not (found := _OF_ACTIONS.search(text)):
        return
    kind, _, name = found[1].partition(".")
    meant = _IN_ACTIONS.get(found[1]) or {"matrix": matrix_variable(name), "env": name, "secrets": name}.get(
        kind
    )
    advice = f"write `${{{meant}}}`" if meant else "a variable is written `${NAME}`"
    raise ValueError(
        f"`${{{{ … }}}}` is not evaluated; {advice}" + ", and name it in `secrets`" * (kind == "secrets")
    )


def spelled_out(text: str, is_meant: Callable[[str], bool]) -> str:
    """With `${NAME}` for each `$NAME` that surely stands for a variable. No error repeats the text."""
    refuse_expressions(text)

    def rewritten(sign: re.Match[str]) -> str:
        if (name := sign["bare"] or sign["of_cmd"]) and is_meant(name):
            return f"${{{name}}}"
        if sign["bare"] or sign["open"]:
            raise ValueError(
                f"write `${{NAME}}` or `${{NAME:-fallback}}` for a variable, and `{DOLLAR}` for a dollar sign"
            )
        if sign["command"]:
            raise ValueError(
                "no command is run here; in `setup`, add `NAME=$(command)` to the file $DGL_ENV. "
                f"`{DOLLAR}` is a dollar sign"
            )
        return sign[0]

    return _SIGN.sub(rewritten, text)


def is_set_in_a_job(name: str) -> bool:
    return _OF_A_JOB.fullmatch(name) is not None
