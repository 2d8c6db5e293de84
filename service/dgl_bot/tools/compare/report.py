"""A comparison that no service has stored, shown by the code that shows a build."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field

from dgl_bot.analysis import headline
from dgl_bot.planning.regression import BENCHMARK_STAGE
from dgl_bot.reports import markdown as md
from dgl_bot.reports import results
from dgl_bot.store.models import Attempt, BenchmarkRecord, Build, Job, Runner, SampleRecord
from dgl_runner.protocol import Name, Result

_Sha = Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]
_UNCOMMITTED = "The head has uncommitted changes."


@dataclass(frozen=True)
class Places:
    report_page: str | None = None
    log_page: str | None = None

    def report(self, build_id: int) -> str | None:
        return self.report_page

    def log(self, build_id: int, stage: str | None = None) -> str | None:
        return self.log_page

    def api(self, build_id: int, part: str) -> None:
        """There is none."""


class Comparison(BaseModel):
    """All that a report says. The action hands it from one workflow to another."""

    sha: _Sha
    tested_sha: _Sha
    base_sha: _Sha
    base_ref: Name
    has_uncommitted: bool = False
    interpreters: list[Name] = Field(default=[], max_length=2)
    """The base's and the head's, if they differ."""
    number: int = Field(default=1, ge=0, lt=2**63)
    runner: Name = "local"
    gated: list[Name] = []
    """The suites with `fail_on_regression`."""
    left_out: list[Name] = []
    result: Result

    def build(self) -> Build:
        result = self.result
        counts = Counter(row.verdict for row in result.benchmarks)
        build = Build(
            id=1, kind="regression", message="", slower_count=counts["slower"], verdict_counts=counts
        )
        build.sha, build.tested_sha, build.base_sha = self.sha, self.tested_sha, self.base_sha
        build.base_ref, build.number, build.suites_left_out = self.base_ref, self.number, self.left_out
        build.failed_stage = BENCHMARK_STAGE
        if result.outcome == "error":
            build.status, build.reason, build.message = "error", "stage_error", result.message
        else:
            rows = ((row.suite, row.verdict) for row in result.benchmarks)
            build.status, build.reason = headline.choose(rows, self.gated)
        job = Job(id=1, name=BENCHMARK_STAGE, side="head", status="succeeded", work={"kind": "benchmarks"})
        if result.hardware:
            job.attempts = [Attempt(hardware=result.hardware.model_dump(), runner=Runner(name=self.runner))]
        build.jobs = [job]
        return build

    def rows(self) -> list[BenchmarkRecord]:
        return [
            BenchmarkRecord(
                **row.model_dump(exclude={"samples"}),
                id=number,
                job_id=1,
                samples=[SampleRecord(base=pair.base, head=pair.head) for pair in row.samples],
            )
            for number, row in enumerate(self.result.benchmarks, 1)
        ]

    @property
    def notes(self) -> list[str]:
        """Plain text, with names in backticks."""
        ran = (
            f"The {side} ran on `{path}`."
            for side, path in zip(("base", "head"), self.interpreters, strict=False)
        )
        return list(filter(None, [_UNCOMMITTED * self.has_uncommitted, " ".join(ran)]))

    def markdown(self, places: Places, tree: str | None = None) -> str:
        """`tree` is where a forge shows the head's files."""
        notes = [md.message(note) for note in self.notes]
        return results.result(self.build(), {}, self.rows(), notes, [], places, "dgl-bot", tree)

    def html(self) -> str:
        from dgl_bot.web.one_file import comparison_page

        return comparison_page(self.build(), self.rows(), self.notes)
