"""The docs keep up with the product: what they show works, and what they name exists."""

import os
import re
import shlex
import subprocess
import sys
from functools import cache

import pytest
import typer
from starlette.routing import Match

from dgl_bot import cli as service_cli
from dgl_bot.commands.model import Invalid
from dgl_bot.config.check import check
from dgl_bot.config.pipeline import Pipeline
from dgl_bot.config.settings import Settings
from dgl_bot.handlers.verbs import parse
from dgl_bot.server.app import create_app
from dgl_runner import cli as runner_cli
from tests.support.manual import MANUAL, PAGES, ROOT, Page, examples


@pytest.mark.parametrize("page", sorted(name for name, text in PAGES.items() if "```yaml\n" in text))
def test_examples_are_valid(page, tmp_path, monkeypatch):
    found = examples(monkeypatch, [page])
    assert found
    for example in found:
        (tmp_path / "example.yml").write_text(example, encoding="utf-8")
        assert "valid" in check(tmp_path / "example.yml")


@pytest.mark.parametrize("file", [Pipeline, Settings])
def test_every_key_is_described(file):
    schema, text = file.model_json_schema(), "".join(PAGES.values())
    keys = [key for section in (schema, *schema["$defs"].values()) for key in section.get("properties", ())]
    assert len(keys) > 20
    assert [key for key in keys if not re.search(f"`{key}`|\n{key}:", text)] == []


@cache
def program(name):
    return typer.main.get_command(service_cli.app if name == "dgl-bot" else runner_cli._app)


def commands_below(command, name):
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands_below(inner, f"{name} {word}")


def all_commands():
    return dict(each for name in ("dgl-bot", "dgl-runner") for each in commands_below(program(name), name))


def options_of(command):
    """The spellings of each option."""
    return [{*each.opts, *each.secondary_opts} for each in command.params if each.opts[0].startswith("-")]


def refusal(name, words, in_prose):
    """What the real parser says. Prose may leave out what is required, and has placeholders in capitals."""
    command, words = program(name), [word for word in words if word != "--help"]
    while hasattr(command, "commands"):
        if not words or words[0].isupper():
            return None if in_prose else "no command"
        if (command := command.commands.get(words.pop(0))) is None:
            return "no such command"
    try:
        command.make_context(name, words)
    except Exception as error:
        excused = type(error).__name__ == "MissingParameter" or re.search("['`][A-Z]+['`]", str(error))
        return None if in_prose and excused else f"{type(error).__name__}: {error}"
    return None


CALL = re.compile(
    r"(?:^|\$\(|&& |\| | -- |exec (?:-T )?service |(?P<xargs>xargs \S+ )|\\Scripts\\|/bin/|-m )"
    r"(?P<name>dgl[-_](?:bot|runner))(?: (?P<rest>(?:[^|&<>()'\"]|'[^']*'|\"[^\"]*\")*)|$)"
)


def command_lines(page):
    for text, in_prose in [
        *((line, False) for line in page.shell_lines),
        *((span, True) for span in page.spans),
    ]:
        for call in CALL.finditer(re.sub(r"[][]", "", text) if in_prose else text):
            words = shlex.split((call["rest"] or "").replace("…", "")) + ["1"] * bool(call["xargs"])
            yield call[0], refusal(call["name"].replace("_", "-"), words, in_prose)


def lone_options(page):
    """Other pages name other programs' options too."""
    if page.path.stem in ("cli", "compare", "service", "runner", "quickstart"):
        known = {name for command in all_commands().values() for each in options_of(command) for name in each}
        for name in re.findall(r"(?<![\w-])--[a-z-]+", " ".join(page.spans)):
            yield name, name not in {*known, "--help", "--prefer-binary"} and "no such option"


def comments(page):
    for shown in re.findall(r'@dgl-bot[^`"\n]*', page.text):
        text = re.sub(
            r"[<[](\w+)[]>]", lambda found: {"sha": "abc1234", "build": "1"}.get(found[1], "cpu"), shown
        )
        found = parse(text.replace("[on cpu]", "on cpu"))
        yield shown, (len(found) != 1 or isinstance(found[0], Invalid)) and f"read as {found}"


SHORT_FOR = {"R": "/api/v1/repos/a/b", "B": "/api/v1/builds/1"}
FOLDERS = re.compile(r"/(usr|s?bin|lib\*?|sys|nix|snap|etc|tmp|var|dev|opt|proc|srv|mnt|home|run|data)\b")
SERVICE = r"(?:https://ci\.example\.org|http://127\.0\.0\.1:8000|\$URL|<public_url>)"


def routes(page):
    shown = [("", path) for path in re.findall(SERVICE + r"(/[\w/.{}-]*)", page.text)]
    for span in page.spans:
        if found := re.fullmatch(r"(GET|POST|PUT) ([RB]|[RB]?/[^?\s]*)(\?.*)?", span):
            shown.append((found[1], found[2]))
        elif re.fullmatch(r"/[\w/.{}-]*", span) and not FOLDERS.match(span):
            shown.append(("", span))
    for method, path in shown:
        full = SHORT_FOR[path[0]] + path[1:] if path[0] in SHORT_FOR else path
        scope = {
            "type": "http",
            "method": method or "GET",
            "path": re.sub(r"{\w+}", "1", full),
            "headers": [],
        }
        matches = {route.matches(dict(scope))[0] for route in served()}
        # Without a method, one that only takes another will do.
        yield f"{method} {path}", not matches & {Match.FULL, method or Match.PARTIAL} and "no such route"


@cache
def served():
    return create_app(None).routes


TOP_FOLDERS = r"(?:\.ci|alembic|benchmarks|deploy|docker|docs|loader|runners|service|tests)"


def paths(page):
    for text in [*page.shell_lines, *page.spans]:
        # `kubectl exec deploy/…` names no file.
        for path in re.findall(rf"(?<![\w/.~-])(?<!exec ){TOP_FOLDERS}/[\w/.*-]*", text):
            yield path, not any(ROOT.glob(path.rstrip("/"))) and "no such file"
        for module in re.findall(r"-m ((?:benchmarks|tests|boltpipe)\.[\w.]+)", text):
            path = ROOT / ("loader" if module.startswith("boltpipe") else "") / module.replace(".", "/")
            yield (
                module,
                not (path.with_suffix(".py").exists() or (path / "__main__.py").exists()) and "absent",
            )
    for span in page.spans if page.path.stem in ("architecture", "CONTRIBUTING") else ():
        if re.fullmatch(r"\w+(/|\.py)", span):
            found = [path for top in ("service", "runners") for path in (ROOT / top).rglob(span.rstrip("/"))]
            yield span, not (found or (ROOT / span).exists()) and "no such file"


def links(page):
    by_path = {each.path: each for each in (*MANUAL, page)}
    for link in page.links:
        if "://" not in link:
            name, _, anchor = link.partition("#")
            target = (page.path.parent / name).resolve() if name else page.path
            if anchor:
                yield (
                    link,
                    not (target in by_path and anchor in by_path[target].anchors) and "no such heading",
                )
            else:
                yield link, not target.exists() and "no such file"


@pytest.mark.parametrize(
    ("kind", "least", "mistakes"),
    [
        (command_lines, 60, "`dgl-bot serv` `dgl-runner start --slot 2`\n```sh\ndgl-bot token create\n```"),
        (lone_options, 30, "`--jsno` `builds --state` `--no-vnev`"),
        (comments, 12, "`@dgl-bot rnu cpu` `@dgl-bot bisect cpu` `@dgl-bot, ci failed`"),
        (routes, 50, "`POST B/log` `/health` <https://ci.example.org/api/v1/build>"),
        (paths, 50, "`tests/absent.py`\n```sh\npython -m benchmarks.absent docker/absent\n```"),
        (links, 100, "[a](absent.md) [b](rest.md#absent) [c](#absent)"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_what_is_shown_is_real(kind, least, mistakes):
    found = [(page.name, *each) for page in MANUAL for each in kind(page)]
    assert [each for each in found if each[-1]] == []
    assert len(found) >= least
    assert [bool(fault) for _, fault in kind(Page(ROOT / "docs/reference/cli.md", mistakes))] == [True] * 3


def test_the_changelogs_links_lead_somewhere_and_the_index_has_every_page():
    assert [link for link, fault in links(Page(ROOT / "CHANGELOG.md")) if fault] == []
    index = Page(ROOT / "docs/README.md")
    assert {ROOT / "docs" / link for link in index.links} == set(ROOT.glob("docs/**/*.md")) - {index.path}


def test_each_message_that_troubleshooting_quotes_is_the_products():
    files = [file for top in ("service", "runners") for file in (ROOT / top).rglob("*.py")]
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    cells = re.findall(r"(?m)^\| (`.*?) \|", PAGES["docs/howto/troubleshooting"])
    quoted = [text for cell in cells for text in re.findall("`(.*?)`", cell)]
    assert (len(quoted) > 10, [text for text in quoted if text not in source]) == (True, [])


def test_every_command_and_option_is_described():
    spans = " ".join(span for page in MANUAL for span in page.spans)
    words = set(re.findall(r"[\w-]+", spans))
    missing = [name for name in all_commands() if name.split()[-1] not in words]
    missing += [
        each for command in all_commands().values() for each in options_of(command) if not each & words
    ]
    assert missing == []


# What a page leaves to its reader.
GIVEN = {
    "docs/howto/benchmarks": "import array, hashlib\ngraph = [1]\nsample = lambda n: array.array('q', n)\n"
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in MANUAL if page.blocks("python")], ids=lambda page: page.name
)
def test_python_examples_run(page, tmp_path):
    code = GIVEN.get(page.name, "") + "".join(page.blocks("python"))
    (tmp_path / "example.py").write_text(code, encoding="utf-8")
    as_tests = ["-m", "pytest", "-p", "benchmark", "--benchmark-disable"] if "def test_" in code else []
    done = subprocess.run(
        [sys.executable, *as_tests, "example.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, bool(done.stdout)) == (0, True), done.stdout + done.stderr
