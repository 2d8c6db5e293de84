"""Comment text -> commands."""

import re
from collections.abc import Callable
from functools import partial

from dgl_bot.commands.model import Bisect, Cancel, Ci, Command, Help, Invalid, Retry, Run, Status
from dgl_bot.commands.own_words import lines_of, own_lines, plain
from dgl_bot.commands.words import OpenQuoteError, Word, selection, split_words
from dgl_bot.text.spelling import one_slip_apart

MAX_COMMENT_CHARS = 65_536
MAX_COMMENT_LINES = 5000
MAX_LINE_CHARS = 1000
MAX_COMMANDS = 10

_PUNCTUATION = " .,;:!?\u3002\uff01"
_SHA = re.compile(r"[0-9a-f]{7,64}")
_MACHINE = re.compile(r"cpu|gpu|win64|[a-z]+\d[a-z0-9-]*\.\d*[a-z]+", re.IGNORECASE)
_COURTESY = re.compile(r"^please,? |(?:^|,? )(?:please|pls|thanks|thank you)$", re.IGNORECASE)
_AUXILIARY = re.compile(r"(?:is|was|has|had|does|did|will|should)(?:n.t)?|seems|looks|keeps", re.IGNORECASE)
_OTHER_BOTS_VERBS = {"rerun": "retry", "re-run": "retry", "retest": "retry", "rebuild": "retry"} | {
    "stop": "cancel",
    "abort": "cancel",
    "test": "ci",
    "build": "ci",
    "bench": "run",
    "benchmark": "run",
    "ic": "ci",
}
_ORDINARY_WORDS = {"ran", "runs", "fun", "ruin", "rung", "sun", "hell", "held", "helps", "states", "cancels"}

Parsed = Command | Invalid


def parse(comment: str, name: str = "dgl-bot") -> list[Parsed]:
    """Every command of a comment, in order, each once. Never raises."""
    lines = lines_of(comment[: MAX_COMMENT_CHARS + 1])
    if not any(plain(line).lower().lstrip("` ").startswith(f"@{name.lower()}") for line in lines):
        return []
    if len(comment) > MAX_COMMENT_CHARS or len(lines) > MAX_COMMENT_LINES:
        return [Invalid("long_comment")]
    # A mention that ends in a comma, a colon or a question mark opens a remark, and must approve nothing.
    mention = re.compile(rf"@{re.escape(name)}(?:\[bot\])?(?:[.! ]*|(?:[:,] ?| )(.+))", re.IGNORECASE)
    found: dict[Parsed, None] = {}
    for line in own_lines(lines):
        if parsed := _parse_line(line.partition("<!--")[0].rstrip(), mention):
            found[parsed] = None
        if len(found) > MAX_COMMANDS:
            return [Invalid("many_commands")]
    return list(found)


def _parse_line(line: str, mention: re.Pattern[str]) -> Parsed | None:
    if addressed := mention.fullmatch(line):
        return Invalid("long_line") if len(line) > MAX_LINE_CHARS else _parse_command(addressed[1])
    bare = line.rstrip(_PUNCTUATION)
    inner = bare.strip("`")
    if bare[:1] == bare[-1:] == "`" and "`" not in inner and len(line) <= MAX_LINE_CHARS:
        addressed = mention.fullmatch(inner.strip())
        if addressed and _parse_command(addressed[1]):
            return Invalid("in_backticks", inner.strip())
    return None


def _parse_command(text: str | None) -> Parsed | None:
    if text is None:
        return Ci()
    verb, _, rest = _COURTESY.sub("", text.rstrip(_PUNCTUATION)).rstrip(_PUNCTUATION).partition(" ")
    verb = verb.lower().strip("`:,")
    if verb not in _VERBS:
        return _near_miss(verb, rest)
    if _is_remark(verb, rest.split()):
        return None
    most, build = _VERBS[verb]
    try:
        words = split_words(rest)
    except OpenQuoteError as error:
        return Invalid("open_quote", str(error), verb)
    if len(words) > most and verb != "help":
        return Invalid("extra_words", " ".join(word.text for word in words[most:]), verb)
    return build(words)


def _is_remark(verb: str, words: list[str]) -> bool:
    """Most verbs are nouns too: "retry is broken", "ci failed", "status page looks odd"."""
    if not words:
        return False
    if verb in ("ci", "status") and not _SHA.fullmatch(words[0].lower().strip("`'\",.")):
        return len(words) > 1 or words[0].lower() in ("failed", "passed", "works", "broke")
    return _AUXILIARY.fullmatch(words[0]) is not None


def _near_miss(word: str, rest: str) -> Invalid | None:
    arguments = rest.replace(", ", ",").split()
    if len(arguments) > _VERBS["run"][0] or not word:
        return None
    if (
        arguments
        and _MACHINE.fullmatch(arguments[0])
        and word.isalpha()
        and (len(arguments) > 1 or len(word) > 2)
    ):
        return Invalid("unknown_verb", word, "bisect" if one_slip_apart(word, "bisect") else "run")
    if _MACHINE.fullmatch(word) or (_SHA.fullmatch(word) and not word.isalpha() and not arguments):
        return Invalid("unknown_verb", word, "ci" if _SHA.fullmatch(word) else "run")
    slips = (verb for verb in _VERBS if len(verb) > 2 and one_slip_apart(word, verb))
    verb = _OTHER_BOTS_VERBS.get(word) or next(slips, None)
    if verb and word not in _ORDINARY_WORDS and len(arguments) <= _VERBS[verb][0]:
        return Invalid("unknown_verb", word, verb)
    return None


def _ci(words: list[Word]) -> Parsed:
    if not words:
        return Ci()
    sha = words[0].text.lower()
    return Ci(sha) if _SHA.fullmatch(sha) else Invalid("bad_sha", words[0].text, "ci")


def _comparison(kind: type[Run | Bisect], words: list[Word]) -> Parsed:
    if not words or not words[0].items:
        return Invalid("no_instance", verb=kind.verb)
    tests = selection(words[1].text) if len(words) > 1 else ("all",) if kind is Run else ()
    if not tests:
        return Invalid("no_tests", verb=kind.verb)
    branch = words[2].text if len(words) > 2 else None
    return kind(words[0].text.lower(), tests, branch or None)


def _cancel(words: list[Word]) -> Parsed:
    if not words or words[0].text.lower() == "all":
        return Cancel()
    number = re.fullmatch(r"#?([0-9]{1,9})", words[0].text)
    return Cancel(int(number[1])) if number else Invalid("bad_build", words[0].text, "cancel")


# Each verb with the most arguments that it takes.
_VERBS: dict[str, tuple[int, Callable[[list[Word]], Parsed]]] = {
    "ci": (1, _ci),
    "run": (3, partial(_comparison, Run)),
    "bisect": (3, partial(_comparison, Bisect)),
    "retry": (0, lambda _: Retry()),
    "cancel": (1, _cancel),
    "status": (0, lambda _: Status()),
    "help": (0, lambda _: Help()),
}
