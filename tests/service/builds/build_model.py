"""The life of a pull request's CI builds as the docs describe it, with no database and no concurrency."""

from dataclasses import dataclass, field

LEASE, TIMEOUT, TRIES = 120, 400, 3
PIPELINE = f"""
timeout: {TIMEOUT}s
stages:
  - {{name: Lint, run: lint}}
  - {{name: Unit, run: test, needs: Lint}}
  - {{name: Docs, run: docs}}
"""
UNFINISHED = ("waiting", "queued", "running")


@dataclass
class Attempt:
    build: "Build"
    stage: str
    runner: object
    lease: float = LEASE
    """What is left of it."""
    status: str = "running"
    log: str = ""
    is_lost: bool = False

    def end(self, status, stage_status):
        self.status, self.build.stages[self.stage] = status, stage_status
        self.build.advance()

    def lose(self, status="lost"):
        self.is_lost = True
        tries = sum(attempt.stage == self.stage for attempt in self.build.attempts)
        self.end(status, "queued" if tries < TRIES else "error")


@dataclass
class Build:
    sha: str
    stages: dict = field(default_factory=lambda: dict.fromkeys(("Lint", "Unit", "Docs"), "waiting"))
    ending: tuple | None = None
    """Its status and reason."""
    attempts: list = field(default_factory=list)
    stretches: list = field(default_factory=list)
    """Each with its seconds, and the attempts that ran in it."""
    excused: float = 0

    @property
    def running(self):
        return [attempt for attempt in self.attempts if attempt.status == "running"]

    @property
    def status(self):
        return self.ending or ("running" if self.attempts else "queued", None)

    @property
    def failed_stage(self):
        return next(name for name, status in self.stages.items() if status == "failed")

    def advance(self):
        stages = self.stages
        for name, status in stages.items():
            needed = stages["Lint"] if name == "Unit" else "succeeded"
            if status == "waiting" and needed not in UNFINISHED:
                stages[name] = "queued" if needed == "succeeded" else "skipped"
        if not set(stages.values()) & set(UNFINISHED):
            worst = next(status for status in ("failed", "error", "succeeded") if status in stages.values())
            self.ending = (worst, "lost" if worst == "error" else None)

    def stop(self, status, reason):
        if not self.ending:
            self.ending = (status, reason)
            self.stages |= {name: "cancelled" for name, now in self.stages.items() if now in UNFINISHED}
            for attempt in self.running:
                attempt.status = "stopped"

    def take(self, stage, runner):
        assert self.stages[stage] == "queued"
        self.stages[stage] = "running"
        self.attempts.append(Attempt(self, stage, runner))
        return self.attempts[-1]

    def pass_time(self, seconds, is_outage=False):
        self.stretches.append((seconds, self.running))
        if is_outage:  # It counts from the last heartbeat.
            self.excused += max((LEASE - attempt.lease + seconds for attempt in self.running), default=0)
        for attempt in self.running:
            attempt.lease = LEASE if is_outage else attempt.lease - seconds
            if attempt.lease < 0:
                attempt.lose()
        used = sum(time for time, attempts in self.stretches if not all(each.is_lost for each in attempts))
        if self.running and used - self.excused > TIMEOUT:
            self.stop("overrun", "timeout")
