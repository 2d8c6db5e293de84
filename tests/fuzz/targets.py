"""What must hold for any bytes, for each reader. `python -m tests.fuzz` looks for bytes that break it."""

import io
import os
import re
import tempfile
import textwrap
import zlib
from contextlib import suppress
from pathlib import Path

from dgl_bot.commands import parser
from dgl_bot.commands.model import Invalid
from dgl_bot.config.path_filter import is_touched
from dgl_bot.config.pipeline import Pipeline, read_pipeline
from dgl_bot.config.reader import FileError
from dgl_bot.config.settings import Settings, read_settings
from dgl_bot.handlers import verbs
from dgl_bot.reports import greeting
from dgl_runner import protocol
from dgl_runner.outputs import junit
from dgl_runner.result_lines import lines_of, read_result

ROOT = Path(__file__).parents[2]
_SWELLING = re.compile(rb"\x01([^\x01\x02]{1,40})\x02")


def swollen(data, size):
    """What stands between the bytes 1 and 2 is repeated, so that a short input can show a blow-up."""
    if zlib.crc32(data) % 16:  # only now and then, or long inputs would take all the time
        return data
    return _SWELLING.sub(lambda found: found[1] * (size // len(found[1])), data, count=1)


def comment(data):
    text = swollen(data, 30_000).decode(errors="replace")
    found = verbs.parse(text)
    assert len(found) == len(set(found)) <= parser.MAX_COMMANDS
    for each in found:
        if isinstance(each, Invalid):
            reply = verbs.explain(each)
            assert verbs.parse(reply) == [], "the bot would answer itself"
    if len(text) > 2000:
        return
    lines = re.split(r"\r\n?|\n", text.lstrip("\ufeff"))
    assert verbs.parse("\ufeff" + "\r\n".join(lines)) == verbs.parse("\n".join(lines))
    assert verbs.parse("\n".join(f"> {line}" for line in lines)) == []
    fence = "`" * (text.count("`") + 3)
    assert verbs.parse("\n".join([fence, *lines, fence])) == []


def _refused(error):
    assert 0 < len(str(error).encode()) < 2**20


def pipeline(data):
    try:
        read = read_pipeline(swollen(data, 5000))
    except FileError as error:
        return _refused(error)
    for patterns in filter(None, (cell.stage.paths for cell in read.cells)):
        files = ["a/b.py", "\ufffd\n"]
        assert is_touched(patterns, files, ["a"]) >= is_touched(patterns, files, [])
    assert {need for needs in read.needs.values() for need in needs} <= {cell.name for cell in read.cells}
    tests = [suite for suite in read.suites.values() if suite.kind == "tests"]
    works = [read.work(item, {}) for item in (*(cell.stage for cell in read.cells), *tests)]
    for work in filter(None, [*works, read.benchmark_work(list(read.suites), [], ["a"], {})]):
        assert type(work).model_validate_json(work.model_dump_json()) == work
    assert greeting.help_text("dgl-bot", [], {}, {"cpu"}, read).encode()
    with suppress(UnicodeDecodeError):
        if b"\r" not in data and b"\x01" not in data:
            assert read_pipeline(data.decode("utf-8-sig").replace("\n", "\r\n").encode("utf-16")) == read
    return None


def settings(data):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "s.yml")).write_bytes(swollen(data, 5000))
        try:
            read = read_settings(path)
        except FileError as error:
            return _refused(error)
    assert read.data_dir.is_absolute() and read.database and read.blobs
    return None


def junit_file(data):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.xml").write_bytes(swollen(data, 20_000))
        report = junit.read(Path(os.path.realpath(folder)), ["a.xml"])
    result = protocol.Result(outcome="failed", tests=report.cases, message="".join(report.problems))
    assert read_result(io.BytesIO(b"".join(lines_of(result)))) == result
    assert len({(case.classname, case.name) for case in report.cases}) == len(report.cases)


def _in_docs(pattern):
    pages = (page.read_text(encoding="utf-8") for page in sorted(ROOT.glob("docs/**/*.md")))
    return [textwrap.dedent(found) for page in pages for found in re.findall(pattern, page, re.DOTALL)]


def _yaml(model):
    """The docs' examples of one of the two files, and its keys."""
    schema = model.model_json_schema()
    keys = {key for part in (schema, *schema["$defs"].values()) for key in part.get("properties", ())}
    examples = [re.sub(r"\$\{\w+\}", "value", text) for text in _in_docs(r"```yaml\n(.*?) *```")]
    own = [text for text in examples if re.search(r"^(\w+):", text, re.MULTILINE)[1] in model.model_fields]
    return own, [
        *(f"{key}: " for key in sorted(keys)),
        "&a ",
        "*a",
        "<<: ",
        "!!",
        "? ",
        "|\n",
        "\\u",
        "${A:-",
    ]


def starting_points(name):
    """Whole inputs, and words to put into them."""
    if name == "comment":
        words = [
            "@dgl-bot ",
            *verbs.VERBS,
            "```",
            "<!--",
            "-->",
            "<pre>",
            "On 1 ",
            " wrote:",
            "-- \n",
            "[a]: ",
        ]
        return _in_docs(r"`(@dgl-bot[^`]*)`"), words
    if name == "junit":
        tags = ("testsuite", "testcase", "failure", "error", "skipped", "flakyFailure", "stackTrace")
        words = [
            *(f"<{end}{tag}>" for tag in tags for end in ("", "/")),
            "<!DOCTYPE ",
            "<![CDATA[",
            "&#",
            "utf-16",
        ]
        return [
            path.read_text(encoding="utf-8") for path in ROOT.glob("tests/runners/outputs/samples/*.xml")
        ], words
    examples, words = _yaml(Pipeline if name == "pipeline" else Settings)
    return [*examples, *_SHORT[name]], words


_SHORT = {
    "pipeline": [
        "stages: [{name: A, run: x, paths: ['[a-z]*', '!b/**']}]",
        "stages: [&a {name: A, run: x, image: a, shm_size: 1g, cache: b}, {<<: *a, name: B, needs: A}]",
        "suites: {a: {kind: pytest-benchmark, path: p, args: -k 'a', threshold: 5%, budget: 1h}}",
        "suites: {a: {kind: asv, path: p, higher_is_better: [a], history: {schedule: 1-5/2 3 L * 5#2}}}",
    ],
    "settings": [
        "data_dir: ~/data",
        "blob_url: s3://a/b?endpoint=http://[::1]:1",
        "repositories: {a/b: {forge: local, path: '${A:-b}'}}",
    ],
}
TARGETS = {"comment": comment, "pipeline": pipeline, "settings": settings, "junit": junit_file}
