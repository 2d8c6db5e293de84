"""The `instances` of the server's settings."""

import shlex
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from dgl_bot.config.ec2 import Ec2Settings, is_type
from dgl_bot.config.fields import Duration, Env, Labels, OneOrMany, Section, problem
from dgl_bot.config.kubernetes import KubernetesSettings
from dgl_bot.config.patterns import Url

MAX_MACHINES = 1000


def _options(given: Any) -> Any:
    return (
        shlex.split(given)
        if isinstance(given, str) and "\\" not in given
        else [given]
        if isinstance(given, str)
        else given
    )


class Instance(Section):
    labels: Labels = Field(default=[])
    """The labels of its runners. For a machine on demand they follow from its type or resources."""
    env: Env = Field(default={})
    """Variables for `run`, `bench` and `bisect`, over the pipeline's own."""
    kubernetes: KubernetesSettings | None = None
    """Starts a Kubernetes Job for each job."""
    ec2: Ec2Settings | None = None
    """Launches an EC2 instance for each job."""
    ci: bool = False
    """Whether a pipeline's `runs_on` may start its machines too."""
    max_machines: int = Field(default=4, ge=1, le=MAX_MACHINES)
    """How many of its machines may exist at once."""
    max_lifetime: Duration = 6 * 3600
    """A machine is stopped after this long, whatever it is doing."""
    start_timeout: Duration = 20 * 60
    """How long a launch may be refused, and then how long the machine may take to call in."""
    tell_after: Duration = 15
    """How long a machine is in trouble before the pull request is told."""
    service_url: Url | None = None
    """Where its machines reach the service, if not at `public_url`."""
    runner: Annotated[list[str], Field(min_length=1), OneOrMany] = Field(default=["dgl-runner"])
    """The command that is `dgl-runner` on the machine."""
    runner_args: Annotated[list[str], BeforeValidator(_options)] = Field(default=[])
    """Further options for `dgl-runner start`."""

    @model_validator(mode="after")
    def _one_source_of_runners(self) -> Self:
        if self.kubernetes and self.ec2:
            raise problem("an instance has `kubernetes` or `ec2`, not both", "ec2")
        if self.engine:
            self.labels.extend([] if self.labels else _labels_of(self.engine))
        elif not self.labels:
            raise problem("an instance needs `labels`, `kubernetes` or `ec2`", "labels")
        elif misplaced := sorted(self.model_fields_set - {"labels", "env"}):
            raise problem("this key goes only with `kubernetes` or `ec2`", misplaced[0])
        return self

    @property
    def engine(self) -> KubernetesSettings | Ec2Settings | None:
        return self.kubernetes or self.ec2

    @property
    def on_demand(self) -> bool:
        """Whether each of its jobs gets a machine of its own, in place of a standing runner."""
        return self.engine is not None

    @property
    def is_open_to_ci(self) -> bool:
        return self.ci or not self.on_demand


def _labels_of(engine: KubernetesSettings | Ec2Settings) -> list[str]:
    """A machine with a GPU is not `cpu` too, or a lint stage would start one."""
    return ["gpu"] * engine.has_gpu + ["win64"] * engine.windows or ["cpu"]


def _typed_by_name(given: Any) -> Any:
    """An instance that is named after an EC2 type need not repeat it."""

    def typed(name: str, instance: Any) -> Any:
        if not (isinstance(instance, dict) and is_type(name.strip().lower())):
            return instance
        return {
            key: {"type": name} | value if key.lower() == "ec2" and lacks_type(value) else value
            for key, value in instance.items()
        }

    def lacks_type(ec2: Any) -> bool:
        return isinstance(ec2, dict) and "type" not in map(str.lower, ec2)

    return {name: typed(name, found) for name, found in given.items()} if isinstance(given, dict) else given


TypedByName = BeforeValidator(_typed_by_name)
