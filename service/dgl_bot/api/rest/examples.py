"""An example of each shape, by its name in the OpenAPI description. A test holds each against its schema."""

from typing import Any

_HEAD, _BASE, _MERGE = (
    "5c1f0e7ab3d94c2e8f6a1b07d3e9c45a2b8f6d10",
    "9e2b7c41d0a85f36b1c7e4d92a60f8b35c1d7e24",
    "d47a90c3e15b8f62a0d9c7b41e3f58a6b2c90d17",
)
_EARLIER, _LATER = "2026-03-02T09:14:05Z", "2026-03-02T09:16:41Z"
_TIMES = {"started_at": _EARLIER, "finished_at": _LATER}
_HARDWARE = {"os": "Linux", "cpu": "AMD EPYC 7R13", "cores": 16, "memory_bytes": 64 * 2**30, "gpus": []}
_STAGE = {
    "name": "Unit test",
    "status": "failed",
    "reason": None,
    "message": "`python -m pytest --junitxml=unit.xml` exited with 1.",
    "excerpt": "",
    "needs": [],
    "labels": ["cpu"],
    "optional": False,
    "side": "head",
    "tests": {"total": 412, "failures": 1, "errors": 0, "skipped": 3},
    "attempts": 1,
    "runner": "lab-1",
    "hardware": _HARDWARE,
    "has_artifacts": False,
    "log_size": 48213,
    "queued_at": _EARLIER,
    **_TIMES,
}
_BRIEF = {
    "id": 318,
    "number": 2,
    "kind": "ci",
    "sha": _HEAD,
    "status": "failed",
    "reason": None,
    "created_at": _EARLIER,
}
_BUILD = {
    **_BRIEF,
    "repo": "acme/widgets",
    "pull": 12,
    "title": "Sort in place",
    "tested_sha": _MERGE,
    "base_ref": "main",
    "base_sha": _BASE,
    "message": "",
    "summary": "❌ CI test failed in Stage [Unit test].",
    "failed_stage": "Unit test",
    "slower_count": 0,
    "superseded_by": None,
    "trusted": True,
    "requested_by": None,
    "instance": None,
    **_TIMES,
    "stages": [_STAGE],
}
_CASE = {
    "stage": "Unit test",
    "classname": "tests.test_sort",
    "name": "test_stable",
    "message": "assert 1 == 2",
}
_NAMED = {
    "suite": "kernel",
    "name": "kernel.test_sort.test_large",
    "unit": "seconds",
    "higher_is_better": False,
}
_BENCHMARK = {
    "stage": "Benchmark comparison",
    **_NAMED,
    "verdict": "slower",
    "ratio": 1.12,
    "low": 1.1,
    "high": 1.14,
    "base": 0.0025,
    "head": 0.0028,
    "message": "",
    "results_changed": False,
    "chosen": "",
    "profile": [
        {
            "function": "merge",
            "file": "widgets/sort.py",
            "line": 31,
            "own": True,
            "base": 0.0011,
            "head": 0.0014,
        }
    ],
    "samples": [{"base": [0.00251, 0.00249], "head": [0.00281, 0.00279]}],
}
_POINT = {
    "build_id": 320,
    "commit": _MERGE,
    "value": 0.0028,
    "base_commit": _BASE,
    "ratio": 1.12,
    "verdict": "slower",
    "measured_at": _LATER,
}
_JOB = {"build_id": 318, "repo": "acme/widgets", "pull": 12, "number": 2, "stage": "Unit test"}
_BRANCHES = {"head": "sort-in-place", "base": "main", "title": "Sort in place"}

EXAMPLES: dict[str, dict[str, Any]] = {
    "Readiness": {"status": "ok", "warnings": []},
    "Attempt": {
        "stage": "Unit test",
        "number": 1,
        "status": "reported",
        "runner": "lab-1",
        "hardware": _HARDWARE,
        "log_size": 48213,
        **_TIMES,
    },
    "Benchmark": _BENCHMARK,
    "Bisection": {
        "benchmark": _NAMED["name"],
        "commits": 8,
        "marks": {_BASE: "good", _HEAD: "bad"},
        "causes": [{"commits": [_HEAD], "share": 1.0, "confirmed": True}],
        "suspects": [{"sha": _HEAD, "subject": "Merge in place"}],
        "confirmed": True,
    },
    "Build": _BUILD,
    "Comment": {"id": 7, "author": "maintainer", "body": "@dgl-bot run cpu kernel", "created_at": _EARLIER},
    "Comparison": {"build": _BUILD, "benchmarks": [_BENCHMARK]},
    "End": {"status": "succeeded"},
    "ErrorReply": {"error": {"code": "not_found", "message": "There is no such build."}},
    "FlakyTest": {
        **_CASE,
        "labels": ["cpu"],
        "times": 4,
        "first_seen_at": _EARLIER,
        "last_seen_at": _LATER,
        "build_id": 318,
    },
    "LogPiece": {"stage": "Unit test", "attempt": 1, "offset": 0, "end": 20, "text": "collected 412 items\n"},
    "NewCi": {"command": "ci"},
    "NewBench": {"command": "bench", "tests": ["kernel"]},
    "NewComment": {"body": "@dgl-bot run cpu kernel"},
    "NewPull": _BRANCHES,
    "NewRun": {"command": "run", "instance": "cpu", "tests": ["kernel", "api"], "branch": "main"},
    "Point": _POINT,
    "LocalPull": {"number": 12, "author": "maintainer", **_BRANCHES},
    "PullRequest": {
        "number": 12,
        "title": "Sort in place",
        "url": "https://git.example.org/acme/widgets/pulls/12",
        "state": "open",
        "draft": False,
        "sha": _HEAD,
        "base_ref": "main",
        "last_build": _BRIEF,
    },
    "Receipt": {"status": "accepted"},
    "Repository": {"name": "acme/widgets", "forge": "gitea", "public": False, "last_result": _BRIEF},
    "Runner": {
        "id": 3,
        "name": "lab-1",
        "labels": ["cpu"],
        "hardware": _HARDWARE,
        "online": True,
        "busy": True,
        "untrusted": True,
        "slots": 1,
        "sandbox": "bubblewrap",
        "capabilities": ["offline", "secrets"],
        "paused": None,
        "seen_at": _LATER,
        "jobs": [_JOB],
    },
    "Series": {
        "id": 5,
        **_NAMED,
        "instance": "cpu",
        "hardware": _HARDWARE,
        "latest": _POINT,
        "change_points": [],
    },
    "Test": {**_CASE, "outcome": "failed", "mark": "new", "seconds": 0.02},
    "WaitingJob": {
        **_JOB,
        "labels": ["gpu"],
        "status": "queued",
        "place": 1,
        "reason": "no_runner",
        "message": "No runner with `gpu` is online.",
        "queued_at": _EARLIER,
    },
}
