"""What an environment has installed. It explains a step in the history that no commit does."""

import json
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

from dgl_runner.measure.preparation.sides import Site
from dgl_runner.protocol import MAX_PACKAGES

# What was installed from a folder is the project itself, whose version may change with every commit.
_ASK = """
import importlib.metadata, json, platform
found = [
    (each.metadata["Name"], each.version)
    for each in importlib.metadata.distributions()
    if '"file:' not in (each.read_text("direct_url.json") or "")
]
print(json.dumps([("Python", platform.python_version()), *dict(reversed(found)).items()]))
"""
_MOST_CHARS = 100


def installed(sites: Mapping[str, Site]) -> dict[str, str]:
    """As `Result.packages`. `sites` is by suite."""
    found = ((f"{suite} {name}", version) for suite, site in sites.items() for name, version in _of(site))
    return dict(islice(found, MAX_PACKAGES))


def _of(site: Site) -> Iterator[tuple[str, str]]:
    with suppress(OSError, ValueError, IndexError, subprocess.SubprocessError):
        printed = subprocess.check_output(
            [site.python, "-c", _ASK], cwd=site.scratch, env=site.variables, timeout=60
        )
        for name, version in json.loads(printed.splitlines()[-1]):
            yield str(name)[:_MOST_CHARS], str(version)[:_MOST_CHARS]
