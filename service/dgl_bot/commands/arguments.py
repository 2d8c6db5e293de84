"""The arguments of the commands that take any."""

import re

from dgl_bot.commands.model import Accept, Bench, Bisect, Cancel, Ci, Invalid, Parsed, Run
from dgl_bot.commands.words import Word, selection

SHA = re.compile(r"[0-9a-f]{7,64}")


def ci(words: list[Word]) -> Parsed:
    if not words:
        return Ci()
    sha = words[0].text.lower()
    return Ci(sha) if SHA.fullmatch(sha) else Invalid("bad_sha", words[0].text, "ci")


def run(words: list[Word]) -> Parsed:
    return _comparison(Run, words, default_tests=("all",))


def bench(words: list[Word]) -> Parsed:
    texts = [word.text for word in words]
    at = next((index for index, text in enumerate(texts[:2]) if text.lower() == "on"), len(texts))
    before, after = texts[:at], texts[at + 1 :]
    if extra := [*before[1:], *after[1:]]:
        return Invalid("extra_words", " ".join(extra), "bench")
    if at < len(texts) and not any(after):
        return Invalid("no_instance", verb="bench")
    tests = selection(before[0]) if before else Bench.tests
    return (
        Bench(after[0].lower() if after else Bench.instance, tests)
        if tests
        else Invalid("no_tests", verb="bench")
    )


def bisect(words: list[Word]) -> Parsed:
    return _comparison(Bisect, words, default_tests=())


def _comparison(kind: type[Run | Bisect], words: list[Word], default_tests: tuple[str, ...]) -> Parsed:
    if not words or not words[0].items:
        return Invalid("no_instance", verb=kind.verb)
    tests = selection(words[1].text) if len(words) > 1 else default_tests
    if not tests:
        return Invalid("no_tests", verb=kind.verb)
    branch = words[2].text if len(words) > 2 else None
    return kind(words[0].text.lower(), tests, branch or None)


def accept(words: list[Word]) -> Parsed:
    tests = selection(words[0].text) if words else ()
    return Accept(tests) if tests else Invalid("no_tests", verb="accept")


def cancel(words: list[Word]) -> Parsed:
    if not words or words[0].text.lower() == "all":
        return Cancel()
    number = re.fullmatch(r"#?([0-9]{1,9})", words[0].text)
    return Cancel(int(number[1])) if number else Invalid("bad_build", words[0].text, "cancel")
