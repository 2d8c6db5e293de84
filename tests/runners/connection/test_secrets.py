import base64
import itertools
import json
import random
from urllib.parse import quote

import pytest

from dgl_runner.connection.masking import Masker

SECRET = 's3cr/et+"é key'
KEY = "-----BEGIN-----\r\nfirst-line\r\n}\r\nsecond-line\r\n"


def streamed(secrets, pieces):
    masker = Masker(secrets)
    return b"".join(map(masker.feed, pieces)) + masker.flush()


@pytest.mark.parametrize(
    ("secrets", "text", "masked"),
    [
        (["abcd"], "xabcdabcdx abc", "x******x abc"),
        (["abcd", "cdef"], "-abcdef-", "-***-"),
        (["abcd", "abcdefgh"], "abcdefgh abcdefg", "*** ***efg"),
        (["aaaa"], "aaaaaaa", "***"),
        ([KEY], "first-line\n}\n  second-line\n", "***\n}\n  ***\n"),
        ([SECRET], f"?k={quote(SECRET, safe='')} {json.dumps(SECRET)}", '?k=*** "***"'),
        ([" padded \n"], "is padded.", "is ***."),
    ],
)
def test_what_is_masked_wherever_the_stream_is_cut(secrets, text, masked):
    data = text.encode()
    assert Masker(secrets).text(text) == masked
    for cut in range(len(data)):
        assert streamed(secrets, [data[:cut], data[cut:]]).decode() == masked


@pytest.mark.parametrize("user", ["", "a", "ab", "abc"])
def test_base64_is_masked_at_any_offset(user):
    encoded = base64.b64encode(f"{user}:{SECRET}\n".encode()).decode()
    before, _, after = Masker([SECRET]).text(encoded).partition("***")
    assert len(before) <= 2 * len(user) + 2
    assert len(after) <= 5


def test_base64_is_masked_where_it_is_wrapped():
    secret = "".join(map(str, range(100, 131)))
    assert Masker([secret]).text(base64.encodebytes(f"{secret}\n".encode()).decode()) == "***\n***Cg==\n"


def test_any_pieces_give_what_the_whole_gives():
    chance = random.Random(0)
    for _ in range(300):
        secrets = ["".join(chance.choices("ab", k=chance.randint(4, 7))) for _ in range(chance.randint(1, 3))]
        data = "".join(chance.choices("ab", k=60)).encode()
        cuts = [0, *sorted(chance.sample(range(60), chance.randint(0, 40))), 60]
        masked = streamed(secrets, [data[a:b] for a, b in itertools.pairwise(cuts)])
        assert masked.decode() == Masker(secrets).text(data.decode())
        assert not any(secret.encode() in masked for secret in secrets)


def test_only_what_may_become_a_secret_is_held_back():
    assert Masker(["password"]).feed(b"a line\nand a pass") == b"a line\nand a "


def test_a_job_has_its_secrets_and_nothing_that_it_reports_does(served):
    script = """
import os, sys, time
key = os.environ["DEPLOY_KEY"]
for character in os.environ["URL"]:
    sys.stdout.write(character); time.sleep(0.005)
print("", len(key), "OTHER" in os.environ)
case = f'<testcase name="t[{key}]"><failure message="{"x" * 990}{key}">{key}</failure></testcase>'
open("unit.xml", "w").write(f"<testsuite>{case}</testsuite>")
sys.stdout.write(key[:7])
"""
    attempt = served.stage(
        script,
        shell="python",
        junit=["unit.xml"],
        env=[("URL", "https://${DEPLOY_KEY}@host")],
        asks=["DEPLOY_KEY", "OTHER"],
        secrets={"DEPLOY_KEY": "hunter2-hunter2-x"},
    )
    (case,) = attempt.wait().tests
    assert attempt.output == ["https://***@host 17 False", "hunter2"]
    assert (case.name, case.message) == ("t[***]", "x" * 990 + "***\n***")
    assert "[dgl-runner] The secret OTHER is not given to this build." in attempt.text


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("env > out/env.txt", '"out/env.txt" holds a secret, or a line of one.'),
        ('touch "out/$KEY.log"', '"out/***.log" has a secret in its name, or in where it leads.'),
    ],
)
def test_no_artifact_is_uploaded_if_one_has_a_secret(served, command, words):
    attempt = served.stage("mkdir out; touch out/a", command, artifacts=["out"], secrets={"KEY": "hunter2-x"})
    result = attempt.wait()
    assert (result.outcome, result.message) == ("failed", f"The artifacts were not kept: {words}")
    assert (attempt.artifacts, "hunter2" in attempt.text) == (None, False)
