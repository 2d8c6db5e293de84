"""What the status of a Job and of its pod means for the machine."""

from dgl_bot.fleet.engine import Sighting
from dgl_bot.fleet.pod import INSTANCE_ANNOTATION, Manifest
from dgl_bot.reports import machines as words

ENGINE = "Kubernetes"
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")


def sighting(job: Manifest, pod: Manifest | None, refusal: str | None) -> Sighting:
    """`refusal` is why the Job could not make its pod."""
    metadata = job["metadata"]
    ended = _condition(job, "Failed", "True") or _condition(job, "Complete", "True")
    status = (pod or {}).get("status", {})
    state: Manifest = next(
        (c["state"] for c in status.get("containerStatuses", ()) if c["name"] == "runner"), {}
    )
    over = bool(ended or "terminated" in state or status.get("phase") in ("Succeeded", "Failed"))
    disruption = _condition(pod or {}, "DisruptionTarget", "True") or (status.get("reason") and status)
    if over:
        trouble = _quoted(disruption) if disruption else _why_over(state, ended)
    elif pod:
        trouble = _why_waiting(pod, state)
    else:
        trouble = refusal and words.says(ENGINE, "FailedCreate", refusal)
    return Sighting(
        name=metadata["name"],
        instance_name=metadata.get("annotations", {}).get(INSTANCE_ANNOTATION, ""),
        handle=None if "deletionTimestamp" in metadata else metadata["name"],
        over=over,
        trouble=trouble,
        last_words=state.get("terminated", {}).get("message", ""),
        out_of_memory=not disruption and state.get("terminated", {}).get("reason") == "OOMKilled",
    )


def _why_over(state: Manifest, ended: Manifest | None) -> str | None:
    if terminated := state.get("terminated"):
        return words.exited(terminated["exitCode"])
    # A Job whose pod was deleted only says that it may not make another.
    return _quoted(ended) if ended and ended.get("reason") == "DeadlineExceeded" else None


def _why_waiting(pod: Manifest, state: Manifest) -> str | None:
    if unscheduled := _condition(pod, "PodScheduled", "False"):
        # The rest is about preemption, and repeats the nodes' count.
        return words.unschedulable(unscheduled.get("message", "").partition(" preemption:")[0])
    waiting = state.get("waiting", {})
    if waiting.get("reason") in _PULL_FAILURES:
        return words.cannot_pull(pod["spec"]["containers"][0]["image"], waiting.get("message", ""))
    return _quoted(waiting) if waiting.get("reason") not in (None, *_ORDINARY_WAITS) else None


def _quoted(status: Manifest) -> str:
    return words.says(ENGINE, status.get("reason", ""), status.get("message", ""))


def _condition(subject: Manifest, kind: str, status: str) -> Manifest | None:
    conditions = subject.get("status", {}).get("conditions", ())
    return next((found for found in conditions if (found["type"], found["status"]) == (kind, status)), None)
