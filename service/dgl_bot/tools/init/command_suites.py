"""Go's and Cargo's benchmarks, as suites of kind `command`."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from dgl_bot.tools.init.checkout import Checkout, dig, quoted

_KEPT = '| tee "$DGL_RESULTS_FILE"'
"""What is also printed explains a failure."""
_GO_BENCHMARK = re.compile(rb"(?m)^func Benchmark(?:[^a-z\s(]\w*)?\(\w+ \*testing\.B\)")
_CRITERION_BRIEFLY = "--noplot --warm-up-time 0.1 --measurement-time 0.3 --nresamples 1000"
_LIBTEST = re.compile(rb"(?m)^\s*#\[bench\]")
_READABLE = {rb"\bcriterion_main\b|\bCriterion\b": "criterion", rb"\bbenchmark_main\b": "bencher"}

Suite = tuple[str, dict[str, Any]]
"""A name for it, and its keys."""


def find(checkout: Checkout) -> Iterator[Suite]:
    yield from _of_go(checkout)
    yield from _of_cargo(checkout)


def _home(checkout: Checkout, file: PurePosixPath, manifest: str) -> PurePosixPath | None:
    return next((folder for folder in file.parents if checkout.has(folder / manifest)), None)


def _of_go(checkout: Checkout) -> Iterator[Suite]:
    """One for each module. A comparison repeats the run, so each is short."""
    packages: dict[PurePosixPath, dict[str, None]] = {}
    for file in checkout.files:
        is_ignored = any(part == "testdata" or part.startswith("_") for part in file.parts)
        module = (
            _home(checkout, file, "go.mod") if file.name.endswith("_test.go") and not is_ignored else None
        )
        if module is not None and _GO_BENCHMARK.search(checkout.data(file)):
            packages.setdefault(module, {})[f"./{file.parent.relative_to(module)}".removesuffix("/.")] = None
    for module, folders in packages.items():
        listed = " ".join(map(quoted, folders)) if len(folders) <= 3 else "./..."
        enter = f"cd {quoted(f'./{module}')} && " if module.parts else ""
        run = f"{enter}go test -run='^$' -bench=. -benchmem -benchtime=100ms {listed} {_KEPT}"
        yield module.name or "go", {"run": run}


def _of_cargo(checkout: Checkout) -> Iterator[Suite]:
    """One for each crate. Its targets are named one by one, since each harness has options of its own."""
    with_libtest = {
        _home(checkout, file, "Cargo.toml")
        for file in checkout.files
        if file.suffix == ".rs" and _LIBTEST.search(checkout.data(file))
    }
    for manifest in (file for file in checkout.files if file.name == "Cargo.toml"):
        crate, listed = manifest.parent, dig(checkout.toml(manifest), "bench")
        targets = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
        own = [_target(checkout, crate, each) for each in targets if each.get("harness") is False]
        options = [each for each in own if each]
        if crate in with_libtest and not own:
            options = [("--benches", "")]
            checkout.note("`#[bench]` needs Rust's nightly toolchain, on runners too.")
        elif crate in with_libtest:
            checkout.note(f"The `#[bench]` functions of {manifest} are left out: add their targets to `run`.")
        if options:
            cargo = "cargo bench" + (f" --manifest-path {quoted(f'./{manifest}')}" if crate.parts else "")
            setup = [f"{cargo} {target} --no-run" for target, _ in options]
            run = [" ".join(filter(None, [cargo, target, more, _KEPT])) for target, more in options]
            keys = {
                key: value[0] if len(value) == 1 else value for key, value in (("setup", setup), ("run", run))
            }
            has_folder = any(crate / "benches" in file.parents for file in checkout.files)
            yield crate.name or "cargo", ({"path": str(crate / "benches")} if has_folder else {}) | keys


def _target(checkout: Checkout, crate: PurePosixPath, target: dict[str, Any]) -> tuple[str, str] | None:
    """Cargo's options for one with a harness of its own, and that harness's."""
    name = str(target.get("name"))
    places = [str(target.get("path")), f"benches/{name}.rs", f"benches/{name}/main.rs"]
    text = next((checkout.data(crate / each) for each in places if crate / each in checkout.files), b"")
    harness = next((harness for sign, harness in _READABLE.items() if re.search(sign, text)), None)
    if harness is None:
        checkout.note(f"The benchmark `{name}` is left out: only criterion's and bencher's output is read.")
        return None
    needed = target.get("required-features")
    features = (
        f" --features {quoted(','.join(map(str, needed)))}" if isinstance(needed, list) and needed else ""
    )
    return f"--bench {quoted(name)}{features}", f"-- {_CRITERION_BRIEFLY}" if harness == "criterion" else ""
