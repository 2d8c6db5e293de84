"""The arguments of `RunInstances` for one machine. Pure.

An argument replaces its namesake in the launch template, so it carries along what the template had there.
"""

from typing import Any

from dgl_bot.config.ec2 import Ec2Settings
from dgl_bot.fleet import user_data
from dgl_bot.fleet.engine import EngineError, Order
from dgl_bot.reports import machines as words

OWNER_TAG, MACHINE_TAG, INSTANCE_TAG = "dgl-bot:owner", "dgl-bot:machine", "dgl-bot:instance"

Fields = dict[str, Any]


def requests(
    order: Order, settings: Ec2Settings, owner: str, template: Fields, root_device: str | None
) -> list[Fields]:
    """One for each subnet. `template` is the launch template's data; `root_device` goes with `disk_gb`."""
    if template.get("UserData"):
        raise EngineError(words.template_has_user_data(settings.launch_template or ""), permanent=True)
    tags = {
        "Name": order.name,
        **settings.tags,
        OWNER_TAG: owner,
        MACHINE_TAG: order.name,
        INSTANCE_TAG: order.instance_name,
        "dgl-bot:build": order.subject,
    }
    listed = [{"Key": key, "Value": value} for key, value in tags.items()]
    market = template.get("InstanceMarketOptions", {})
    common = _given(
        InstanceType=settings.type,
        MinCount=1,
        MaxCount=1,
        UserData=user_data.script(order, settings),
        # In the same call, so that there is never a machine which the reaper cannot find.
        TagSpecifications=[{"ResourceType": kind, "Tags": listed} for kind in ("instance", "volume")],
        InstanceInitiatedShutdownBehavior="terminate",
        MetadataOptions=template.get("MetadataOptions", {})
        | {"HttpTokens": "required", "HttpPutResponseHopLimit": 1},
        ImageId=settings.image,
        LaunchTemplate=settings.launch_template and {"LaunchTemplateName": settings.launch_template},
        BlockDeviceMappings=root_device and _disks(settings, template, root_device),
        InstanceMarketOptions=settings.spot and market | {"MarketType": "spot"},
    )
    common["MetadataOptions"].pop("State", None)  # EC2 reports it, and does not take it
    return [
        common
        | _network(subnet, settings.security_groups, template)
        | {"ClientToken": f"{order.name}-{index}"}
        for index, subnet in enumerate(settings.subnets or [""])
    ]


def _disks(settings: Ec2Settings, template: Fields, root_device: str) -> list[Fields]:
    disks = {disk["DeviceName"]: disk for disk in template.get("BlockDeviceMappings", ())}
    volume = {
        "VolumeType": "gp3",
        **disks.pop(root_device, {}).get("Ebs", {}),
        "VolumeSize": settings.disk_gb,
        "DeleteOnTermination": True,
    }
    volume.pop("SnapshotId", None)  # `image` replaces the template's
    return [{"DeviceName": root_device, "Ebs": volume}, *disks.values()]


def _network(subnet: str, groups: list[str], template: Fields) -> Fields:
    """Beside a network interface EC2 takes neither a subnet nor groups: they go inside it."""
    ours, interfaces = _given(SubnetId=subnet, Groups=groups), template.get("NetworkInterfaces")
    if not (ours and interfaces):
        return _given(SubnetId=subnet, SecurityGroupIds=groups)
    return {"NetworkInterfaces": [each | ours if _is_primary(each) else ours | each for each in interfaces]}


def _is_primary(interface: Fields) -> bool:
    return not interface.get("DeviceIndex") and not interface.get("NetworkCardIndex")


def _given(**fields: Any) -> Fields:
    return {key: value for key, value in fields.items() if value}
