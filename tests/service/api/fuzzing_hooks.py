"""Loaded by schemathesis. Left alone, nearly every request would end at a repository that is not there."""

import random

import schemathesis

REPO = "acme/widgets"
_draws = random.Random(7)


@schemathesis.hook
def before_call(context, case, kwargs):
    query = case.query if isinstance(case.query, dict) else {}
    if case.path.endswith("/events"):  # or the stream of an unfinished build would stay open
        query["wait"] = query["wait"] if str(query.get("wait")).startswith("-") else 0
        case.query = query
    if _draws.random() < 0.1:
        return
    is_local = "local forge" in (case.operation.tags or ())
    owner, repo = ("me/local" if is_local else REPO).split("/")
    real = {
        "owner": owner,
        "repo": repo,
        "pull": 1,
        "number": 1,
        "series_id": 1,
        "build_id": _draws.randint(1, 6),
    }
    case.path_parameters = {
        name: real.get(name, value) for name, value in (case.path_parameters or {}).items()
    }
    for name, value in {"stage": "Unit test", "repo": REPO}.items():
        if name in query and _draws.random() < 0.8:
            query[name] = value
    if isinstance(case.body, dict):
        for name, value in {"instance": "cpu", "sha": None, "base": "main"}.items():
            if name in case.body and _draws.random() < 0.8:
                case.body[name] = value
