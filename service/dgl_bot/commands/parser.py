"""Comment text -> commands."""

import re
from collections.abc import Mapping

from dgl_bot.commands.arguments import SHA
from dgl_bot.commands.model import Bare, Ci, Invalid, Parsed, Syntax
from dgl_bot.commands.own_words import lines_of, own_lines, plain
from dgl_bot.commands.words import OpenQuoteError, split_words
from dgl_bot.text.spelling import slips

MAX_COMMENT_CHARS = 65_536
MAX_COMMENT_LINES = 5000
MAX_LINE_CHARS = 1000
MAX_COMMANDS = 10

_PUNCTUATION = " .,;:!?\u3002\uff01"
_MACHINE = re.compile(r"cpu|gpu|win64|[a-z]+\d[a-z0-9-]*\.\d*[a-z]+", re.IGNORECASE)
_COURTESY = re.compile(r"^please,? |(?:^|,? )(?:please|pls|thanks|thank you)$", re.IGNORECASE)
_AUXILIARY = re.compile(r"(?:is|was|has|had|does|did|will|should)(?:n.t)?|seems|looks|keeps", re.IGNORECASE)
_ORDINARY_WORDS = {
    *("ran", "runs", "fun", "ruin", "rung", "sun", "gun", "hell", "held", "helps", "heap", "beach", "bunch"),
    *("states", "state", "stated", "starts", "stays", "static", "cancels", "cancer", "cannel", "retro"),
    *("accepts", "accepted", "access", "accent", "bisects", "bisected", "canceled", "stars", "stalls"),
}

Grammar = Mapping[str, Syntax]
"""Each command's, by its verb."""


def parse(comment: str, name: str, grammar: Grammar) -> list[Parsed]:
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
        if parsed := _parse_line(line.partition("<!--")[0].rstrip(), mention, grammar):
            found[parsed] = None
        if len(found) > MAX_COMMANDS:
            return [Invalid("many_commands")]
    return list(found)


def _parse_line(line: str, mention: re.Pattern[str], grammar: Grammar) -> Parsed | None:
    if addressed := mention.fullmatch(line):
        return Invalid("long_line") if len(line) > MAX_LINE_CHARS else _parse_command(addressed[1], grammar)
    bare = line.rstrip(_PUNCTUATION)
    inner = bare.strip("`")
    if bare[:1] == bare[-1:] == "`" and "`" not in inner and len(line) <= MAX_LINE_CHARS:
        addressed = mention.fullmatch(inner.strip())
        if addressed and _parse_command(addressed[1], grammar):
            return Invalid("in_backticks", inner.strip())
    return None


def _parse_command(text: str | None, grammar: Grammar) -> Parsed | None:
    if text is None:
        return Ci()
    verb, _, rest = _COURTESY.sub("", text.rstrip(_PUNCTUATION)).rstrip(_PUNCTUATION).partition(" ")
    verb = verb.lower().strip("`:,")
    if (syntax := grammar.get(verb)) is None:
        return _near_miss(verb, rest, grammar)
    if _is_remark(syntax, rest.split()):
        return None
    try:
        words = split_words(rest)
    except OpenQuoteError as error:
        return Invalid("open_quote", str(error), verb)
    if (extra := words[syntax.most_words :]) and not syntax.ignores_extra_words:
        return Invalid("extra_words", " ".join(word.text for word in extra), verb)
    return syntax.read(words) if syntax.read else Bare(verb)


def _is_remark(syntax: Syntax, words: list[str]) -> bool:
    """Most verbs are nouns too: "retry is broken", "ci failed", "status page looks odd"."""
    if not words:
        return False
    if syntax.is_noun and not SHA.fullmatch(words[0].lower().strip("`'\",.")):
        return len(words) > 1 or words[0].lower() in ("failed", "passed", "works", "broke")
    return _AUXILIARY.fullmatch(words[0]) is not None


def _near_miss(word: str, rest: str, grammar: Grammar) -> Invalid | None:
    arguments = rest.replace(", ", ",").split()
    if not word:
        return None
    if word not in _ORDINARY_WORDS and (meant := _mistyped(word, grammar)):
        syntax = grammar[meant]
        # A verb of three letters is one slip away from too many words, so its arguments must fit too.
        fits = len(arguments) <= syntax.most_words or len(meant) > 3
        if fits and not _is_remark(syntax, arguments):
            return Invalid("unknown_verb", word, meant)
    if len(arguments) > max(syntax.most_words for syntax in grammar.values()):
        return None
    if arguments and _MACHINE.fullmatch(arguments[0]) and word.isalpha() and (arguments[1:] or word[2:]):
        return Invalid("unknown_verb", word, "run")
    if _MACHINE.fullmatch(word) or (SHA.fullmatch(word) and not word.isalpha() and not arguments):
        return Invalid("unknown_verb", word, "ci" if SHA.fullmatch(word) else "run")
    for verb, syntax in grammar.items():
        if word in syntax.mistaken_for and len(arguments) <= syntax.most_words:
            return Invalid("unknown_verb", word, verb)
    return None


def _mistyped(word: str, grammar: Grammar) -> str | None:
    """The verb that is one slip away, or two if it is long and starts alike."""
    near = [verb for verb in grammar if len(verb) > 2 and slips(word, verb) == 1]
    near += [verb for verb in grammar if len(verb) > 5 and word[0] == verb[0] and slips(word, verb) == 2]
    return next(iter(near), None)
