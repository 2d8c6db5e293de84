"""How each command is written, and what to say when one is not."""

from dgl_bot.commands import parser
from dgl_bot.commands.model import Invalid, Syntax
from dgl_bot.reports.markdown import code


def written(name: str, syntax: Syntax) -> str:
    return code(f"@{name} {syntax.verb} {syntax.usage}")


def invalid(error: Invalid, name: str, grammar: parser.Grammar) -> str:
    word, syntax = code(error.word), grammar.get(error.verb)
    sentence = {
        "unknown_verb": f"There is no command {word}; did you mean `{error.verb}`?",
        "in_backticks": f"Nothing in code formatting runs. To run {word}, post it without the backticks.",
        "no_instance": f"`{error.verb}` needs an instance, such as `cpu`.",
        "no_tests": "The list of tests is empty.",
        "extra_words": f"There is more here than `{error.verb}` takes: {word}."
        + (
            " Separate tests with commas, and put other text on another line."
            if syntax and "tests" in syntax.usage
            else ""
        ),
        "open_quote": f"A quote is never closed: {word}.",
        "bad_sha": f"{word} is not a commit id; give at least its first 7 characters.",
        "bad_build": f"{word} is not a build number.",
        "long_line": f"A command is at most {parser.MAX_LINE_CHARS:,} characters long.",
        "long_comment": (
            f"Nothing ran: a comment with commands is at most {parser.MAX_COMMENT_CHARS:,} characters "
            f"and {parser.MAX_COMMENT_LINES:,} lines long."
        ),
        "many_commands": f"Nothing ran: a comment holds at most {parser.MAX_COMMANDS} commands.",
    }[error.problem]
    return f"{sentence} Usage: {written(name, syntax)}" if syntax else sentence
