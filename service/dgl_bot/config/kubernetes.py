"""An instance's `kubernetes`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from dgl_bot.config.fields import Section
from dgl_bot.config.lists import Words
from dgl_bot.config.patterns import shaped

OS_LABEL = "kubernetes.io/os"


def _absolute(given: Path) -> Path:
    if not (path := given.expanduser()).is_absolute():
        raise ValueError("expected an absolute path")
    return path


_Name = Annotated[
    str, shaped(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", "a name of small letters, digits, dashes and dots")
]
_Quantity = Annotated[
    str, shaped(r"(\d+\.?\d*|\.\d+)([KMGTPE]i|[mkMGTPE]|[eE]\d+)?", "an amount such as 2, 500m or 16Gi")
]


class Resources(Section):
    requests: dict[str, _Quantity] = Field(default={})
    """What the pod is sure to get."""
    limits: dict[str, _Quantity] = Field(default={})
    """The most that it may use."""


def _as_limits(given: Any) -> Any:
    """Plain amounts are limits, which Kubernetes then also takes as the requests."""
    is_plain = isinstance(given, dict) and not {"requests", "limits"} & set(map(str.lower, given))
    return {"limits": given} if is_plain else given


class Toleration(Section):
    key: str | None = None
    """The taint's key."""
    operator: Literal["Equal", "Exists"] | None = None
    """Whether the taint's value must be equal, or need only exist."""
    value: str | None = None
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The taint's effect."""


class KubernetesSettings(Section):
    image: Annotated[str, shaped(r"\S{1,500}", "an image's name, such as registry.example.org/runner:1")]
    """An image with `dgl-runner` and what the jobs need."""
    namespace: _Name | None = None
    """Where the Jobs go, if not in the context's or the service's own."""
    resources: Annotated[Resources, BeforeValidator(_as_limits, Resources | dict[str, str])] = Resources()
    """Amounts by resource, or `requests` and `limits`."""
    node_selector: dict[str, str] = Field(default={})
    """The labels that the node must have."""
    tolerations: list[Toleration] = Field(default=[])
    """The taints that the node may have."""
    runtime_class: _Name | None = None
    """The pod's RuntimeClass."""
    priority_class: _Name | None = None
    """The pod's PriorityClass."""
    image_pull_secrets: Annotated[list[_Name], Words] = Field(default=[])
    """Secrets of that namespace, for a private registry."""
    shm_size: _Quantity | None = None
    """A limit for /dev/shm."""
    volumes: dict[str, _Name] = Field(default={})
    """Persistent volume claims, by the path at which each is mounted read-only for a trusted job."""
    public_volumes: dict[str, _Name] = Field(default={})
    """The same for any job, an outsider's too."""
    annotations: dict[str, str] = Field(default={})
    """Further annotations for the pod."""
    kubeconfig: Annotated[Path, AfterValidator(_absolute)] | None = None
    """An absolute path, in place of the service's own account or the usual file."""
    context: str | None = None
    """The kubeconfig's context, in place of its current one."""

    @property
    def windows(self) -> bool:
        return self.node_selector.get(OS_LABEL) == "windows"

    @property
    def has_gpu(self) -> bool:
        asked = self.resources.requests | self.resources.limits
        return any(
            amount != "0" and (name.endswith("/gpu") or name.startswith("nvidia.com/"))
            for name, amount in asked.items()
        )
