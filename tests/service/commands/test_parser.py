import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dgl_bot.commands.model import Accept, Bare, Bench, Cancel, Ci, Invalid, Retry, Run
from dgl_bot.commands.parser import MAX_COMMENT_CHARS
from dgl_bot.handlers.verbs import explain, parse

CMD = "@dgl-bot run c5.9xlarge api dmlc/master"
RUN = Run("c5.9xlarge", ("api",), "dmlc/master")
seeded = settings(derandomize=True, max_examples=400, deadline=None, database=None)


@pytest.mark.parametrize(
    ("comment", "command"),
    [
        ("@dgl-bot", Ci()),
        ("\ufeff  @dgl-bot!  \r\n", Ci()),
        ("@dgl-bot[bot] CI", Ci()),
        ("@dgl-bot ci `ABCDEF1`.", Ci("abcdef1")),
        ("@dgl-bot: retry, please", Retry()),
        ("@dgl-bot please cancel #3", Cancel(3)),
        ("@dgl-bot cancel", Cancel()),
        ("@dgl-bot status?", Bare("status")),
        ("@dgl-bot help me", Bare("help")),
        ("@dgl-bot bench", Bench("cpu", ("all",))),
        ("@dgl-bot Bench kernel, api ON GPU.", Bench("gpu", ("kernel", "api"))),
        ("@dgl-bot bench on c5.9xlarge please", Bench("c5.9xlarge")),
        ("@dgl-bot accept kernel, `api.t[1, 2]`", Accept(("kernel", "api.t[1, 2]"))),
        ("@dgl-bot run cpu", Run("cpu")),
        ("@dgl-bot run cpu kernel,ALL", Run("cpu")),
        (CMD, RUN),
        (f"{CMD}\r\nplease check", RUN),
        (f"Looks fine.\n{CMD}.\n\nThanks!", RUN),
        (f"{CMD}\n{CMD}", RUN),
        (f"{CMD}\n---", RUN),
        (f"- a list\n{CMD}", RUN),
        (f"{CMD} <!-- a note -->", RUN),
        ("@DGL-Bot Run C5.9xlarge Api dmlc/MyBranch", Run("c5.9xlarge", ("Api",), "dmlc/MyBranch")),
        ("@dgl-bot\u00a0r\u200bun \t c5.9xlarge\u00a0api  dmlc/master", RUN),
        ("@dgl-bot run `c5.9xlarge` 'api' \u201cdmlc/master\u201d!", RUN),
        ("@dgl-bot run cpu api.*sub.*", Run("cpu", ("api.*sub.*",))),
        ("@dgl-bot run cpu `api.*sub.*`", Run("cpu", ("api.*sub.*",))),
        ("@dgl-bot run cpu `a.?`.", Run("cpu", ("a.?",))),
        ("@dgl-bot run cpu kernel, api main", Run("cpu", ("kernel", "api"), "main")),
        ("@dgl-bot run cpu `kernel` , `api`", Run("cpu", ("kernel", "api"))),
        ('@dgl-bot run cpu "kernel, api" main', Run("cpu", ("kernel", "api"), "main")),
        ("@dgl-bot run cpu test_a[1, 2],b{1,2} v1.0", Run("cpu", ("test_a[1, 2]", "b{1,2}"), "v1.0")),
        ("@dgl-bot run cpu test_a[1,api main", Run("cpu", ("test_a[1", "api"), "main")),
        (f"```\ncode\n```\n{CMD}", RUN),
        (f"> quoted\n\n{CMD}", RUN),
        (f"On the last build the runner wrote this error:\n```\nx\n```\n{CMD}", RUN),
        (f"On 3 May I wrote a fix, see below:\n\n{CMD}", RUN),
        (f"```\nFrom: a\nDate: b\n-- \n```\n{CMD}", RUN),
        (f"From: 10 ms\nTo: 5 ms\n\n{CMD}", RUN),
        (f"if a<q and b\n\n{CMD}", RUN),
        (f"<details>\n\nlog\n\n</details>\n{CMD}", RUN),
        (f'<img src="x">\n{CMD}', RUN),
        (f"| a |\n|---|\n| b |\n{CMD}", RUN),
        pytest.param("> # a\nb\n" * 2400 + f"\n{CMD}", RUN, id="many quotes"),
        (f"<!-- hidden -->\n\n{CMD}", RUN),
        (f"`<!--` and a stray `\n{CMD}", RUN),
        (f"Use `<pre>` here.\n{CMD}", RUN),
        (f"{CMD}\n\nOn Tue, 1 Dec 2026, dgl-bot wrote:\n@dgl-bot cancel", RUN),
    ],
)
def test_commands_as_people_type_them(comment, command):
    assert parse(comment) == [command]


@pytest.mark.parametrize(
    "comment",
    [
        "",
        f"> {CMD}\n\nthanks",
        f"> quoted\n{CMD}",
        f"```\n{CMD}\n```",
        f"~~~\n{CMD}\n~~~",
        f"```\n{CMD}",
        f"````\n```\n{CMD}\n```\n````",
        f"    {CMD}",
        f"\t{CMD}",
        f"- item\n\n  ```\n  {CMD}\n  ```",
        f"Try `{CMD}` next.",
        f"Try `this\n{CMD}\nand that`",
        f"<!--\n{CMD}\n-->",
        f"<!--\n\n{CMD}\n\n-->",
        f"text <!--\n{CMD}\n-->",
        f"<blockquote>\n\n{CMD}\n\n</blockquote>",
        f"<pre>\n\n{CMD}\n\n</pre>",
        f"see <code>\n{CMD}\n</code>",
        f"ok\n\nOn Tue, 1 Dec 2026 at 10:00, dgl-bot <x@example.org> wrote:\n\n{CMD}",
        f"ok\r\n\r\nOn Tue, 1 Dec 2026 at 10:00 dgl-bot ***@***.***>\r\nwrote:\r\n\r\n{CMD}",
        f"ok\n\n-----Original Message-----\n{CMD}",
        f"ok\n____\nFrom: dgl-bot\nSent: Tuesday\n\n{CMD}",
        f"ok\n\nAm 01.12.2026 um 10:00 schrieb dgl-bot:\n\n{CMD}",
        f"On Tue, 1 Jan, X wrote:\u00a0\n{CMD}",
        f"ok\n____\nVon: dgl-bot\nGesendet: Dienstag\n\n{CMD}",
        f"ok\n\n-- \n{CMD}",
        f"<details>\n```\n{CMD}\n```",
        f"<script>\n{CMD}\n</script>",
        "@dgl-bot,\n\nplease do NOT run this one.",
        "@dgl-bot:\nwhy?",
        "@dgl-bot?",
        "@dgl-bot ?",
        "@dgl-bot status page looks broken",
        "@dgl-bot retry is broken",
        f"You could say {CMD}",
        f"- `{CMD}`;",
        "@dgl-bot is down again",
        "@dgl-bot thanks",
        "@dgl-bot hello",
        "@dgl-bot starts too slowly",
        "@dgl-bot accepted my last change",
        "@dgl-bot retyr is broken",
        "@dgl-bot ran out of memory",
        "@dgl-bot runs slowly",
        "@dgl-bot status is wrong",
        "@dgl-bot ci failed again",
        "@dgl-bot-staging run cpu",
        "@dgl-bot's verdict",
    ],
)
def test_what_never_runs_and_gets_no_reply(comment):
    assert parse(comment) == []


@pytest.mark.parametrize(
    ("comment", "error"),
    [
        ("@dgl-bot rnu cpu kernel", Invalid("unknown_verb", "rnu", "run")),
        ("@dgl-bot rnu", Invalid("unknown_verb", "rnu", "run")),
        ("@dgl-bot staus", Invalid("unknown_verb", "staus", "status")),
        ("@dgl-bot acept kernel", Invalid("unknown_verb", "acept", "accept")),
        ("@dgl-bot acpet kernel", Invalid("unknown_verb", "acpet", "accept")),
        ("@dgl-bot benhc cpu", Invalid("unknown_verb", "benhc", "bench")),
        ("@dgl-bot bnech kernel, api on gpu right now", Invalid("unknown_verb", "bnech", "bench")),
        ("@dgl-bot cancle the last build", Invalid("unknown_verb", "cancle", "cancel")),
        ("@dgl-bot retyr failed", Invalid("unknown_verb", "retyr", "retry")),
        ("@dgl-bot hlep me", Invalid("unknown_verb", "hlep", "help")),
        ("@dgl-bot accept", Invalid("no_tests", verb="accept")),
        ("@dgl-bot rerun", Invalid("unknown_verb", "rerun", "retry")),
        ("@dgl-bot cpu kernel", Invalid("unknown_verb", "cpu", "run")),
        (f"`{CMD}`", Invalid("in_backticks", CMD)),
        ("@dgl-bot run", Invalid("no_instance", verb="run")),
        ("@dgl-bot bench kernel gpu", Invalid("extra_words", "gpu", "bench")),
        ("@dgl-bot bench kernel on", Invalid("no_instance", verb="bench")),
        ("@dgl-bot benchmark", Invalid("unknown_verb", "benchmark", "bench")),
        ("@dgl-bot run cpu ''", Invalid("no_tests", verb="run")),
        ("@dgl-bot run cpu kernel api main", Invalid("extra_words", "main", "run")),
        ("@dgl-bot run cpu 'kernel", Invalid("open_quote", "'kernel", "run")),
        ("@dgl-bot retry failed", Invalid("extra_words", "failed", "retry")),
        ("@dgl-bot\n" + "\n" * 5000, Invalid("long_comment")),
        ("@dgl-bot ci abc", Invalid("bad_sha", "abc", "ci")),
        ("@dgl-bot cancel last", Invalid("bad_build", "last", "cancel")),
        ("@dgl-bot run cpu " + "x" * 1000, Invalid("long_line")),
        ("@dgl-bot\n" + "x" * MAX_COMMENT_CHARS, Invalid("long_comment")),
        ("\n".join(f"@dgl-bot cancel {number}" for number in range(11)), Invalid("many_commands")),
    ],
    ids=lambda value: value.problem if isinstance(value, Invalid) else "",
)
def test_mistakes(comment, error):
    assert parse(comment) == [error]


def test_several_commands_keep_their_order():
    assert parse(f"@dgl-bot cancel\nthen\n{CMD}\n\n@dgl-bot") == [Cancel(), RUN, Ci()]


_PIECES = [
    "@dgl-bot",
    " run",
    " ci",
    " cancel",
    " cpu",
    "\n",
    "\r",
    "\n\n",
    "```",
    "<!--",
    "-->",
    "<pre>",
    "    ",
]
_TEXT = st.lists(st.sampled_from([*_PIECES, *"`'\",[]()\\>-|#=* 9\u2028\x00\x0c"]) | st.text(max_size=3)).map(
    "".join
)


@seeded
@given(_TEXT, _TEXT)
def test_the_parser_never_raises_and_every_error_has_words(before, after):
    for found in parse(f"{before}\n@dgl-bot {after}"):
        assert not isinstance(found, Invalid) or explain(found)


@seeded
@given(_TEXT, _TEXT)
def test_the_parser_never_fires_from_quoted_text(before, after):
    text = f"{before}\n{CMD}\n{after}"
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    fence = "`" * (text.count("`") + 3)
    assert parse("\n".join(f"> {line}" for line in lines)) == []
    assert parse("\n".join(f"    {line}" for line in lines)) == []
    assert parse(f"{fence}\n{text}\n{fence}") == []
    assert parse(f"<!--\n{text.replace('>', '')}\n-->") == []
    assert parse(f"ok\n\nOn 1 May, dgl-bot wrote:\n{text}") == []
