"""The README and the pages of docs/, and what they show: code, links and headings."""

import os
import re
import textwrap
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


class Page:
    def __init__(self, path, text=None):
        self.path, self.name = path, path.relative_to(ROOT).as_posix().removesuffix(".md")
        self.text = path.read_text(encoding="utf-8") if text is None else text
        self._tokens = MarkdownIt().enable("table").parse(self.text)
        self._inline = [part for token in self._tokens for part in token.children or ()]

    def blocks(self, *languages):
        return [token.content for token in self._tokens if token.type == "fence" and token.info in languages]

    @property
    def shell_lines(self):
        lines = "".join(self.blocks("sh", "powershell")).replace("\\\n", " ").splitlines()
        return [re.sub(r"(^|\s+)#\s.*", "", line) for line in lines]

    @property
    def spans(self):
        """The code within sentences and tables."""
        return [part.content for part in self._inline if part.type == "code_inline"]

    @property
    def links(self):
        return [link for part in self._inline if (link := part.attrGet("href") or part.attrGet("src"))]

    @property
    def anchors(self):
        """As GitHub makes them of the headings."""
        titles = [
            self._tokens[at + 1].content
            for at, token in enumerate(self._tokens)
            if token.type == "heading_open"
        ]
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


_BESIDE = ("README.md", "CONTRIBUTING.md", "benchmarks/README.md")
MANUAL = [Page(path) for path in (*map(ROOT.joinpath, _BESIDE), *sorted(ROOT.glob("docs/**/*.md")))]

PAGES = {page.name: page.text for page in MANUAL}


def examples(monkeypatch, pages=PAGES):
    """The pipeline and settings files that pages show, with a value for each variable that they use."""
    found = [text for page in pages for text in re.findall(r"```yaml\n(.*?) *```", PAGES[page], re.DOTALL)]
    for name in set(re.findall(r"\$\{(\w+)\}", "".join(found))) - os.environ.keys():
        monkeypatch.setenv(name, "value")
    return [textwrap.dedent(text) for text in found]
