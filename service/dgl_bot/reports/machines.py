"""What the bot says about machines on demand. All but `waiting` is plain text, with names in backticks."""

from collections.abc import Collection

from dgl_bot.reports import markdown as md
from dgl_bot.store.models import Job, Machine
from dgl_bot.text.units import duration
from dgl_runner.protocol import IMAGES
from dgl_runner.text import clip

DISAPPEARED = "It was removed from outside."
EARLIER_ONES_REMAIN = "Its `max_machines` are taken by earlier machines that could not be stopped."


def _sentence(text: str) -> str:
    text = clip(" ".join(text.split()), 500)
    return text if text.endswith((".", "…")) else f"{text}."


def subject(job: Job) -> str:
    build = job.build
    return f"{build.repo} {f'pull {build.pull.number} ' if build.pull else ''}build {build.number}"


def waiting(machine: Machine, seconds_left: float) -> str:
    return md.paragraphs(
        [
            f"Build {machine.job.build.number} is waiting for a machine of {md.code(machine.instance)}. "
            + md.message(machine.trouble or ""),
            f"It ends as an error unless one starts within {md.text(duration(seconds_left))}.",
        ]
    )


def refused(instance: str, cause: str) -> str:
    return f"A machine of `{instance}` cannot be started. {cause}"


def never_came(machine: Machine, service_url: str) -> str:
    waited = duration(machine.start_timeout)
    cause = _pause(machine) or machine.trouble or ""
    if cause or not machine.launched_at:
        return f"No machine of `{machine.instance}` started within {waited}. {cause}".strip()
    return (
        f"The machine `{machine.name}` was launched, but did not call in within {waited}. "
        f"Its image needs `dgl-runner`, and it must be able to reach `{service_url}`."
    )


def false_starts(machine: Machine, count: int, cause: str, last_words: str) -> str:
    opening = f"{count} machines of `{machine.instance}` ended before they took the job."
    return f"{opening} The last one: {_pause(machine) or cause}\n{last_words}".strip()


def _pause(machine: Machine) -> str | None:
    return next(
        (_sentence(f"Its runner takes no jobs: {r.paused}") for r in machine.runners if r.paused), None
    )


def incapable(instance: str, lacking: Collection[str]) -> str:
    needs = "Docker, for its `image`" if IMAGES in lacking else "a sandbox, for `network: false`"
    return f"The job needs {needs}, and the machines of `{instance}` have none."


def ended_midway(name: str, cause: str) -> str:
    return f"machine `{name}` ended. {cause}"


def out_of_memory(instance: str) -> str:
    return f"Its machine ran out of memory. Use less, or raise `memory` in the `resources` of `{instance}`."


def expired(machine: Machine) -> str:
    return f"Its machine reached its lifetime of {duration(machine.lifetime)}, and was stopped."


def out_of_reach(url: str) -> str:
    return f"It could not reach the service at `{url}`: set `public_url`, or the instance's `service_url`."


def lacks_extra(extra: str) -> str:
    return f"The service was installed without its `{extra}` extra."


def unreachable(engine: str) -> str:
    return f"{engine} does not answer."


def cannot_call(engine: str) -> str:
    return f"The service cannot call {engine}; its log has the cause."


def no_credentials(engine: str) -> str:
    return f"The service has no usable credentials for {engine}; its log has the cause."


def says(engine: str, code: str, message: str) -> str:
    return _sentence(f"{engine} says `{code}`: {message}" if message else f"{engine} says `{code}`")


def unschedulable(message: str) -> str:
    return _sentence(f"No node can take its pod: {message}")


def cannot_pull(image: str, message: str) -> str:
    return _sentence(f"The image `{image}` cannot be pulled: {message}")


def exited(code: int) -> str:
    return f"Its runner exited with code {code}."


def powered_off(instance_id: str) -> str:
    return f"It powered itself off; the console output of `{instance_id}` says why."


def template_has_user_data(template: str) -> str:
    return (
        f"The launch template `{template}` has user data, which would not run: the runner's takes its place. "
        "Move its commands to `setup`."
    )


def no_such_image(image: str) -> str:
    return f"EC2 has no image `{image}` in this region."
