"""A runner on a small disk of its own: a tmpfs, which the test reaches through /proc."""

import os
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from dgl_runner.machine import disk
from dgl_runner.protocol import Cache
from tests.runners.fake_service import until
from tests.runners.rig import need_bubblewrap

MIB = 2**20


@pytest.fixture(scope="module")
def cramped(serve, tmp_path_factory):
    need_bubblewrap()
    small = tmp_path_factory.mktemp("small")
    within = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--size", str(32 * MIB), "--tmpfs", small]
    prelude = "from dgl_runner.machine import readiness; readiness._CHORE_INTERVAL = 0.1"
    service = serve("--min-free", "16MB", within=within, work_dir=small / "work", prelude=prelude)
    until(lambda: "claim" in service.requests)
    (runner,) = psutil.Process(service.runner.process.pid).children()
    service.disk = Path(f"/proc/{runner.pid}/root{small}")
    return service


def test_under_the_floor_it_stops_claiming_says_why_and_recovers_unaided(cramped):
    (cramped.disk / "filler").write_bytes(bytes(20 * MIB))
    until(lambda: cramped.statuses[-1:] == ["Its disk has 12 MiB free, under the floor of 16 MiB."])
    attempt = cramped.stage("true")
    until(lambda: "Taking no jobs. Its disk has 12 MiB free" in cramped.runner.said)
    assert attempt.claim_id is None
    (cramped.disk / "filler").unlink()
    assert attempt.wait().outcome == "succeeded"
    assert cramped.statuses[-1] == ""


def test_it_makes_room_by_dropping_caches(cramped):
    cache = Cache(key="big", scopes=["shared"])
    cramped.stage(f"head -c {20 * MIB} /dev/zero > $DGL_CACHE_DIR/big", cache=cache)
    later = cramped.stage("ls $DGL_CACHE_DIR", cache=cache)
    assert (later.wait().outcome, later.output) == ("succeeded", [])


def test_a_full_disk_is_not_the_codes_fault(cramped):
    failing = '<testsuite><testcase name="a"><failure/></testcase></testsuite>'
    result = cramped.stage(f"echo '{failing}' > unit.xml; cat /dev/zero > big", junit=["unit.xml"]).wait()
    assert (result.outcome, result.tests) == ("error", [])
    assert result.message.startswith("The runner's disk filled up during the job.")
    assert cramped.stage("true").wait().outcome == "succeeded"


def test_a_log_that_met_a_full_disk_breaks_off_and_has_no_gap(cramped):
    script = "trap 'rm big; echo later; exit' TERM; cat /dev/zero > big || seq 9999; sleep 600 & wait"
    attempt = cramped.stage(script)
    assert attempt.wait().outcome == "error"
    assert ("\n9999\n" in attempt.text, "later\n" in attempt.text) == (False, False)
    assert "could not write the log to its disk" in attempt.text.rpartition("\n[dgl-runner] ")[2]


@pytest.mark.parametrize(
    ("inodes", "short"), [((10**6, 16_383), True), ((10**6, 16_384), False), ((0, 0), False)]
)
def test_inodes_count_where_the_file_system_has_a_fixed_number(tmp_path, monkeypatch, inodes, short):
    blocks = dict.fromkeys(("f_blocks", "f_bfree", "f_bavail", "f_frsize"), 2**20)
    monkeypatch.setattr(
        os, "statvfs", lambda _: SimpleNamespace(**blocks, f_files=inodes[0], f_favail=inodes[1])
    )
    said = "Its disk has room for 16,383 more files, under the floor of 16,384."
    assert disk.shortage(tmp_path, 2**30) == (said if short else None)
