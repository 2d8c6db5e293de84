"""An instance's `ec2`."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from dgl_bot.config.fields import AnyCase, OneOrMany, Section, problem
from dgl_bot.config.lists import Words
from dgl_bot.config.patterns import Url, shaped

MAX_SETUP_BYTES = 4096
"""With the rest of the script, and in base64 for Windows, it must fit the 16 KB of user data."""
MAX_TAGS = 40
_FAMILY = r"[a-z][a-z-]{0,9}[0-9][a-z0-9-]{0,20}"
_TYPE = re.compile(_FAMILY + r"\.(?:nano|micro|small|medium|\d*x?large|metal[\w-]*)")


def is_type(name: str) -> bool:
    return _TYPE.fullmatch(name) is not None


def _fitting_setup(commands: list[str]) -> list[str]:
    if len("\n".join(commands).encode()) > MAX_SETUP_BYTES:
        raise ValueError(f"the limit is {MAX_SETUP_BYTES} bytes; fetch a script, or put it in the image")
    return commands


_Tag = Annotated[
    str, shaped(r"(?!aws:|dgl-bot:).{1,128}", "up to 128 characters, not `aws:…` or `dgl-bot:…`")
]
_Subnet = Annotated[str, shaped(r"subnet-[0-9a-f]+", "a subnet's id, such as subnet-0123abcd"), AnyCase]
_Group = Annotated[str, shaped(r"sg-[0-9a-f]+", "a security group's id, such as sg-0123abcd"), AnyCase]


class Ec2Settings(Section):
    # An editor must not ask for `type`, which the instance's name may give.
    model_config = ConfigDict(json_schema_extra=lambda schema: schema.update(required=["region"]))

    region: Annotated[str, shaped(r"[a-z]+(-[a-z]+)+-\d+", "a region, such as us-west-2"), AnyCase]
    """The AWS region."""
    type: Annotated[str, shaped(_TYPE.pattern, "an instance type, such as c5.9xlarge"), AnyCase]
    """The instance type, unless the instance is named after it."""
    image: Annotated[str, shaped(r"ami-[0-9a-f]+", "an AMI's id, such as ami-0123abcd"), AnyCase] | None = (
        None
    )
    """The AMI."""
    launch_template: str | None = Field(default=None, min_length=3, max_length=128)
    """The name of a launch template, for all that has no key here."""
    subnets: Annotated[list[_Subnet], Field(max_length=16), Words] = Field(default=[])
    """Tried in order, until one has capacity."""
    security_groups: Annotated[list[_Group], Words] = Field(default=[])
    """The ids of security groups."""
    disk_gb: int | None = Field(default=None, ge=1, le=65536)
    """The size of the root volume."""
    spot: bool = False
    """Whether to launch spot instances."""
    tags: dict[_Tag, Annotated[str, Field(max_length=256)]] = Field(default={}, max_length=MAX_TAGS)
    """Further tags for the instance and its volumes."""
    windows: bool = False
    """Whether the image is Windows."""
    setup: Annotated[list[str], AfterValidator(_fitting_setup), OneOrMany] = Field(default=[])
    """Commands that run as root before the runner starts."""
    user: Annotated[str, shaped(r"[a-z_][a-z0-9_-]{0,31}", "a Linux user's name")] = "dgl-runner"
    """The Linux user that the runner runs as. It is made if need be."""
    endpoint_url: Url | None = None
    """In place of the region's usual endpoint."""

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        if not self.image and not self.launch_template:
            raise problem("this key is required, unless a `launch_template` names the image", "image")
        if self.disk_gb and not self.image:
            raise problem("this key needs `image`; or set the size in the launch template", "disk_gb")
        if self.windows and "user" in self.model_fields_set:
            raise problem("this key does not go with `windows`", "user")
        return self

    @property
    def has_gpu(self) -> bool:
        """One of NVIDIA's, which alone a runner can use. `g4ad` has AMD's."""
        return self.type.startswith(("g", "p")) and not self.type.startswith("g4ad.")
