"""A log by its lines: windows, colours and search."""

import random
import re
from itertools import pairwise

import pytest
import zstandard

from dgl_bot.store.logs import chunks as log_chunks
from dgl_bot.store.logs import lines as log_lines
from dgl_bot.store.models import Attempt
from dgl_bot.web import terminal
from tests.service.visits import ON_SQLITE, Page
from tests.service.world import ONE_STAGE


def logged(world, chunks):
    world.start(ONE_STAGE).open_pull()
    attempt, offset = world.runner.claim(), 0
    for chunk in chunks:
        attempt.call("POST", "log", params={"offset": offset}, content=zstandard.compress(chunk))
        offset += len(chunk)
    return attempt


def test_lines_and_matches_do_not_depend_on_where_chunks_end(world, monkeypatch):
    monkeypatch.setattr(log_lines, "MAX_SEARCHED_BYTES", 100)
    chance = random.Random(5)
    pieces = ["\n", "\n", "\r\n", "x", "Été", "éT\x1b[31mÉ", "\x1b[0m", "ét", "é", "a.*"]
    text = "".join(chance.choices(pieces, k=400)).encode()
    cuts = sorted({0, len(text), *chance.sample(range(len(text)), 40)})
    logged(world, [text[start:end] for start, end in pairwise(cuts)])
    lines = text.splitlines()
    plain = [re.sub(r"\x1b\[\d+m", "", line.decode()).lower() for line in lines]
    with world.bot.db.read() as session:
        source = session, world.bot.blobs, session.get(Attempt, 1)
        for first in range(1, len(lines) + 3):
            last = first + chance.randrange(8)
            assert log_lines.read(*source, first, last) == lines[first - 1 : last]
        for words in ("ÉTÉ", "a.*", "31m", "x"):
            found, start = [], 1
            while start:
                matches, start = log_lines.search(*source, words, start, 3)
                found += [match.line for match in matches]
            assert found == [number for number, line in enumerate(plain, 1) if words.lower() in line]


@ON_SQLITE
def test_a_long_log_is_read_only_where_it_is_shown(world, monkeypatch):
    numbered = [b"".join(b"line %d\n" % (1000 * k + n) for n in range(1, 1001)) for k in range(10)]
    bar = [b"\rworking" * 1000] * 20
    logged(world, [*numbered, *bar, b"\rdone\n", b"y" * 2**21 + b"nee", b"dle"])
    read, decompress = [], log_chunks.decompress
    monkeypatch.setattr(log_chunks, "decompress", lambda frame: read.append(frame) or decompress(frame))

    def visit(**query):
        read.clear()
        return Page(world.http.get("/builds/1/log", params=query, headers=world.reader))

    middle = visit(line=5400, to=5401)
    marked = [found["id"] for _, found in middle.elements if "marked" in found.get("class", "")]
    assert (marked, len(read), len(middle.values("data-line"))) == (["L5400", "L5401"], 1, 500)
    end = visit()
    assert re.search("line 10000doney{4000} … the raw log has the rest", end.text) and len(read) < 10
    assert visit(line=10**9).values("data-line") == end.values("data-line")
    assert [link.params["line"] for link in visit(q="NEEDLE").links if "line" in link.params] == ["10002"]
    assert "200 lines with line before line 201" in visit(q="line").text


@ON_SQLITE
def test_each_attempt_has_its_own_log(world):
    logged(world, [b"first try"]).report("abandoned")
    world.add_runner().claim().log("second try")
    last, first = (Page(world.http.get(f"/builds/1/log?attempt={n}", headers=world.reader)) for n in ("", 1))
    assert "second try" in last.text and "Running, on runner-2." in last.text
    assert "first try" in first.text and "on runner-1, was given up" in first.text


@pytest.mark.parametrize(
    ("lines", "html"),
    [
        ([b"\x1b[1;31m<a>\x1b[0m&"], ['<span class="bold fg1">&lt;a&gt;</span>&amp;']),
        ([b"\x1b[32ma", b"b\x1b[m", b"c"], ['<span class="fg2">a</span>', '<span class="fg2">b</span>', "c"]),
        ([b"\x1b[38;2;0;170;0;44ma"], ['<span class="fg2 bg4">a</span>']),
        ([b"\x1b]8;;https://a.test\x07a\x1b]8;;\x1b\\\x1b[2K\x1b(B\x00b\x1b"], ["ab"]),
        ([b"\x1b[8mconcealed"], ['<span class="">concealed</span>']),
        ([b"\xff\x1b[" + b"9" * 3000 + b"m\x1b[38;5m\x1b[38;2;1m."], ["\ufffd."]),
    ],
)
def test_colours_become_classes_and_other_codes_go(lines, html):
    assert list(terminal.render(lines)) == html
