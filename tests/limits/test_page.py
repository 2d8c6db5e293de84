"""The numbers of docs/reference/limits.md are those of the code."""

import re
from pathlib import Path

from dgl_bot.api import limits
from dgl_bot.api.runner import source
from dgl_bot.commands import parser
from dgl_bot.config import (
    fields,
    globs,
    matrix,
    path_filter,
    pipeline,
    pull_requests,
    reader,
    runnable,
    secrets,
    suites,
)
from dgl_bot.forges import webhooks
from dgl_bot.forges.gitea import GiteaWebhook
from dgl_bot.forges.github import GitHubWebhook
from dgl_bot.handlers import comments, watched_refs
from dgl_bot.planning.bisection import MAX_COMMITS
from dgl_bot.reports import markdown
from dgl_bot.server import connections
from dgl_bot.store.logs import lines
from dgl_bot.tools.action import for_forks
from dgl_bot.tools.asv_history import results
from dgl_bot.tools.init import asv_config, checkout
from dgl_runner import protocol, result_lines, selection
from dgl_runner.cli import token
from dgl_runner.jobs import cache
from dgl_runner.measure.causes import changes
from dgl_runner.measure.harness import asv_discovery, lazy, names, profiling, results_file
from dgl_runner.measure.harness.formats import catch2
from dgl_runner.outputs import artifacts, junit, junit_xml
from dgl_runner.workspace import added_variables, paths, variables

UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "days": 86400, "": 1}
IN_THE_CODE = {
    "A comment with commands": [parser.MAX_COMMENT_CHARS, parser.MAX_COMMENT_LINES, parser.MAX_COMMANDS],
    "A command": [parser.MAX_LINE_CHARS],
    "Commands from one person in a repository": [
        comments._HOURLY_FOR_DEVELOPERS,
        comments._HOURLY_FOR_OTHERS,
    ],
    "An item of `<tests>` or `exclude`": [selection.MAX_ITEM_CHARS],
    "A bisection": [MAX_COMMITS],
    "The bot's own comment": [markdown.MAX_COMMENT_CHARS],
    "Either file": [reader.MAX_BYTES, reader.MAX_DEPTH],
    "With its aliases and variables expanded": [reader.MAX_VALUES, reader.MAX_EXPANDED_CHARS],
    "Stages and suites": [pipeline.MAX_STAGES, pipeline.MAX_SUITES],
    "A `matrix`": [matrix.MAX_CELLS],
    "A pattern": [globs.MAX_CHARS, globs.MAX_CHOICES],
    "`branches`, `tags`": [pipeline.MAX_REFS],
    "New tags that one poll finds": [watched_refs.MAX_TAGS_AT_ONCE],
    "`$DGL_ENV`": [added_variables.MAX_BYTES],
    "One `env`": [fields.MAX_VARIABLES, fields.MAX_ENV_CHARS],
    "The `paths` of all stages": [path_filter.MAX_PATTERNS, path_filter.MAX_PATTERN_CHARS],
    "`args`, as one text": [suites.MAX_ARGS_CHARS],
    "`cache`": [runnable.MAX_CACHED_FOLDERS],
    "`thresholds`": [suites.MAX_THRESHOLDS],
    "A pull request's label": [pull_requests.MAX_LABEL_CHARS],
    "The packages that a history run lists": [protocol.MAX_PACKAGES],
    "A file of asv's results": [results.MAX_FILE_BYTES, protocol.MAX_BENCHMARKS],
    "The artifacts of a fork's run": [
        for_forks.MAX_ARTIFACTS,
        for_forks.MAX_ARTIFACT_BYTES,
        for_forks.MAX_FILE_BYTES,
    ],
    "`shards`": [protocol.MAX_SHARDS],
    "A time": [fields.MAX_DURATION],
    "`secrets`": [secrets.MAX_SECRETS, secrets.MAX_VALUE_BYTES],
    "Connections": [connections.MAX_CONNECTIONS],
    "A connection without a request": [connections.IDLE_SECONDS],
    "The time for a body": [limits.BODY_SECONDS],
    "All unfinished bodies in memory": [limits.MAX_UNFINISHED_BYTES, limits._OWN_BYTES],
    "A request's address and headers": [limits.MAX_HEAD_BYTES],
    "A webhook sent as a form": [GitHubWebhook.MAX_FORM_BYTES, GiteaWebhook.MAX_FORM_BYTES],
    "A webhook's body": [webhooks.MAX_BODY_BYTES],
    "Any other body, JSON or form": [limits.DEFAULT_BODY_BYTES],
    "A page's search or filter": [protocol.MAX_NAME_CHARS],
    "Its log": [protocol.MAX_LOG_BYTES],
    "A line of the log": [lines.MAX_LINE_BYTES],
    "A variable in `env`, expanded": [variables.MAX_VALUE_CHARS],
    "What one pattern of `junit` or `artifacts` matches": [paths.MAX_MATCHES, paths.MAX_WAYS_TO_A_FOLDER],
    "A stage's artifacts": [protocol.MAX_ARTIFACT_BYTES, artifacts.MAX_UNPACKED_BYTES, artifacts.MAX_ENTRIES],
    "A stage's JUnit files": [junit.MAX_FILES, junit.MAX_BYTES, junit_xml.MAX_ELEMENTS],
    "One JUnit file": [junit_xml.MAX_DEPTH, junit_xml.MAX_TAG_BYTES, junit_xml.MAX_DISTINCT_NAMES],
    "A stage's tests": [protocol.MAX_TESTS, junit.MAX_NAMES_CHARS],
    "A test's name, and its message": [protocol.MAX_NAME_CHARS, protocol.MAX_MESSAGE_CHARS],
    "The messages of a stage's tests": [junit.MAX_WHOLE_MESSAGES_CHARS, junit.SHORT_MESSAGE_CHARS],
    "A cache": [cache.MAX_BYTES, cache.MAX_ENTRIES],
    "A run": [protocol.MAX_BENCHMARKS],
    "Its samples": [result_lines.MAX_SAMPLES],
    "A benchmark's name, after its suite's": [names._MAX_NAME_CHARS],
    "A generator that a timed call returns": [lazy.MAX_ITEMS],
    "The parameters of an asv suite": [asv_discovery._MAX_COMBINATIONS],
    "A `command` suite's results file": [
        results_file.MAX_BYTES,
        results_file.MAX_ENTRIES,
        results_file.MAX_JSON_VALUES,
        catch2.MAX_DEPTH,
    ],
    "A profile": [profiling.MAX_NODES, protocol.MAX_FLAME_FRAMES],
    "The files that a cause is looked for in": [changes.MAX_SOURCE_BYTES, changes.MAX_FILES],
    "The ids of the commits that it has": [source._MAX_REQUEST_BYTES],
    "A chunk of a log": [protocol.MAX_LOG_CHUNK_BYTES],
    "A result": [protocol.MAX_RESULT_BYTES, result_lines.MAX_LINES, result_lines.MAX_LINE_BYTES],
    "Its benchmarks": [result_lines.MAX_PAIRS, result_lines.MAX_BENCHMARK_TEXT_BYTES],
    "The header of an entry in its artifacts": [artifacts.MAX_HEADER_BYTES],
    "A token file": [token.MAX_TOKEN_BYTES],
    "Any file that `init` reads": [checkout.MAX_FILE_BYTES],
    "`asv.conf.json`": [asv_config.MAX_CHARS],
}


def numbers(cell):
    found = re.findall(r"(\d(?:\d|,\d)*)(?: (KiB|MiB|GiB|days))?", cell)
    return [int(digits.replace(",", "")) * UNITS[unit] for digits, unit in found]


def test_the_page_states_each_limit_as_the_code_has_it():
    page = (Path(__file__).parents[2] / "docs/reference/limits.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| ([^|*]+) \| ([^|]+) \|", page.partition("\n## ")[0], re.MULTILINE)[1:]
    assert {name: numbers(limit) for name, limit in rows} == IN_THE_CODE
