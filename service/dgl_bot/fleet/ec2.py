"""Machines as EC2 instances in one region."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from botocore import exceptions
from botocore.config import Config
from botocore.loaders import Loader
from botocore.session import Session

from dgl_bot.config.ec2 import Ec2Settings
from dgl_bot.fleet import user_data
from dgl_bot.fleet.engine import CALL_TIMEOUT, EngineError, Order, Sighting
from dgl_bot.reports import machines as words

OWNER_TAG, MACHINE_TAG, INSTANCE_TAG = "dgl-bot:owner", "dgl-bot:machine", "dgl-bot:instance"
_ENGINE = "EC2"
_NOT_IN_THIS_ZONE = ("InsufficientInstanceCapacity", "InsufficientFreeAddressesInSubnet", "Unsupported")
_PASSING = re.compile(
    r"Insufficient.*|.*(Limit|Count)Exceeded|SpotMaxPriceTooLow|RequestExpired|PendingVerification"
)
# A pull request may be public.
_PRIVATE = re.compile(r"arn:aws\S*|\b\d{12}\b|Encoded authorization failure message:.*")
_MODELS = Loader()
"""Shared, since reading the description of EC2 takes a third of a second."""


class Ec2:
    listing_lag = 300.0

    def __init__(self, owner: str, region: str, endpoint_url: str | None) -> None:
        self._owner = owner
        limits = Config(  # the next visit is the retry
            connect_timeout=CALL_TIMEOUT, read_timeout=CALL_TIMEOUT, retries={"total_max_attempts": 1}
        )
        session = Session()
        session.register_component("data_loader", _MODELS)
        with _explaining():
            self._client = session.create_client("ec2", region, endpoint_url=endpoint_url, config=limits)

    def launch(self, order: Order) -> None:
        settings = order.instance.ec2
        assert settings
        with _explaining():
            # A client token holds only within one zone, and only while the settings stay the same.
            if self._instances(MACHINE_TAG, order.name):
                return
            request = self._request(order, settings)
            refusals = []
            for index, place in enumerate([{"SubnetId": subnet} for subnet in settings.subnets] or [{}]):
                try:
                    self._client.run_instances(**request, **place, ClientToken=f"{order.name}-{index}")
                    return
                except exceptions.ClientError as error:
                    if _code(error) not in _NOT_IN_THIS_ZONE:
                        raise
                    refusals.append(error)
            raise next((error for error in refusals if _code(error) != "Unsupported"), refusals[0])

    def survey(self) -> list[Sighting]:
        with _explaining():
            return [_sighting(instance) for instance in self._instances(OWNER_TAG, self._owner)]

    def stop(self, handle: str) -> None:
        with _explaining():
            self._client.terminate_instances(InstanceIds=[handle])

    def _instances(self, tag: str, value: str) -> list[dict[str, Any]]:
        pages = self._client.get_paginator("describe_instances").paginate(
            Filters=[{"Name": f"tag:{tag}", "Values": [value]}], PaginationConfig={"PageSize": 1000}
        )
        reservations = (found for page in pages for found in page.get("Reservations", ()))
        return [instance for reservation in reservations for instance in reservation["Instances"]]

    def _request(self, order: Order, settings: Ec2Settings) -> dict[str, Any]:
        tags = {
            "Name": order.name,
            **settings.tags,
            OWNER_TAG: self._owner,
            MACHINE_TAG: order.name,
            INSTANCE_TAG: order.instance_name,
            "dgl-bot:build": order.subject,
        }
        listed = [{"Key": key, "Value": value} for key, value in tags.items()]
        optional = {
            "ImageId": settings.image,
            "LaunchTemplate": settings.launch_template and {"LaunchTemplateName": settings.launch_template},
            "SecurityGroupIds": settings.security_groups,
            "BlockDeviceMappings": settings.disk_gb and [self._root_disk(settings)],
            "InstanceMarketOptions": settings.spot and {"MarketType": "spot"},
        }
        return {
            "InstanceType": settings.type,
            "MinCount": 1,
            "MaxCount": 1,
            "UserData": user_data.script(order, settings),
            # In the same call, so that there is never a machine which the reaper cannot find.
            "TagSpecifications": [{"ResourceType": kind, "Tags": listed} for kind in ("instance", "volume")],
            "InstanceInitiatedShutdownBehavior": "terminate",
            "MetadataOptions": {"HttpTokens": "required", "HttpPutResponseHopLimit": 1},
            **{key: value for key, value in optional.items() if value},
        }

    def _root_disk(self, settings: Ec2Settings) -> dict[str, Any]:
        images = self._client.describe_images(ImageIds=[settings.image])["Images"]
        if not images:
            raise EngineError(words.no_such_image(settings.image or ""), permanent=True)
        disk = {"VolumeSize": settings.disk_gb, "VolumeType": "gp3", "DeleteOnTermination": True}
        return {"DeviceName": images[0]["RootDeviceName"], "Ebs": disk}


def _sighting(instance: dict[str, Any]) -> Sighting:
    tags = {tag["Key"]: tag["Value"] for tag in instance.get("Tags", ())}
    state, reason = instance["State"]["Name"], instance.get("StateReason", {})
    over, code = state not in ("pending", "running"), reason.get("Code")
    if not over or not code:
        trouble = None
    elif code == "Client.InstanceInitiatedShutdown":
        trouble = words.powered_off(instance["InstanceId"])
    else:
        trouble = words.says(_ENGINE, code, reason.get("Message", "").removeprefix(f"{code}: "))
    return Sighting(
        name=tags.get(MACHINE_TAG, ""),
        instance_name=tags.get(INSTANCE_TAG, ""),
        handle=None if state in ("shutting-down", "terminated") else instance["InstanceId"],
        over=over,
        trouble=trouble,
    )


def _code(error: Any) -> str:
    return str(error.response.get("Error", {}).get("Code", ""))


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        code, status = _code(error), error.response["ResponseMetadata"]["HTTPStatusCode"]
        message = _PRIVATE.sub("…", error.response.get("Error", {}).get("Message") or "")
        is_permanent = 400 <= status < 500 and status != 429 and not _PASSING.fullmatch(code)
        raise EngineError(words.says(_ENGINE, code, message), is_permanent) from error
    except (
        exceptions.NoCredentialsError,
        exceptions.PartialCredentialsError,
        exceptions.ProfileNotFound,
    ) as error:
        raise EngineError(words.no_credentials(_ENGINE), permanent=True) from error
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise EngineError(words.unreachable(_ENGINE)) from error
    except exceptions.BotoCoreError as error:
        raise EngineError(words.cannot_call(_ENGINE)) from error
