"""Machines as EC2 instances in one region."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from botocore import exceptions
from botocore.config import Config
from botocore.loaders import Loader
from botocore.retries import standard
from botocore.session import Session

from dgl_bot.config.ec2 import Ec2Settings
from dgl_bot.fleet import ec2_request
from dgl_bot.fleet.ec2_request import INSTANCE_TAG, MACHINE_TAG, OWNER_TAG, Fields
from dgl_bot.fleet.engine import CALL_TIMEOUT, EngineError, Order, Sighting
from dgl_bot.reports import machines as words

_ENGINE = "EC2"
_ZONE_IS_FULL = re.compile(r"Insufficient.*|UnfulfillableCapacity|SpotMaxPriceTooLow")
_ZONE_IS_UNFIT = re.compile(r"Unsupported|VolumeTypeNotAvailableInZone")
# The last is about a launch that was carried out before the settings changed, and will soon be listed.
_PASSING = re.compile(
    r".*(Limit|Count)Exceeded|RequestExpired|PendingVerification|ConcurrentTagAccess|IdempotentParameterMismatch"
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
            template, root_device = self._template(settings), self._root_device(settings)
            full, unfit = [], []
            for request in ec2_request.requests(order, settings, self._owner, template, root_device):
                try:
                    self._client.run_instances(**request)
                    return
                except exceptions.ClientError as error:
                    if _ZONE_IS_FULL.fullmatch(_code(error)):
                        full.append(error)
                    elif _ZONE_IS_UNFIT.fullmatch(_code(error)):
                        unfit.append(error)
                    else:
                        raise
            raise (full or unfit)[0]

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

    def _template(self, settings: Ec2Settings) -> Fields:
        if not settings.launch_template:
            return {}
        found = self._client.describe_launch_template_versions(
            LaunchTemplateName=settings.launch_template, Versions=["$Default"]
        )
        return dict(found["LaunchTemplateVersions"][0]["LaunchTemplateData"])

    def _root_device(self, settings: Ec2Settings) -> str | None:
        if not settings.disk_gb:
            return None
        images = self._client.describe_images(ImageIds=[settings.image])["Images"]
        if not images:
            raise EngineError(words.no_such_image(settings.image or ""), permanent=True)
        return str(images[0]["RootDeviceName"])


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


def _may_pass(error: Any) -> bool:
    code, status = _code(error), error.response["ResponseMetadata"]["HTTPStatusCode"]
    if not 400 <= status < 500 or status == 429 or _ZONE_IS_FULL.fullmatch(code) or _PASSING.fullmatch(code):
        return True
    attempt = standard.RetryContext(attempt_number=1, parsed_response=error.response)
    checkers = standard.ThrottledRetryableChecker(), standard.TransientRetryableChecker()
    return any(checker.is_retryable(attempt) for checker in checkers)


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        message = _PRIVATE.sub("…", error.response.get("Error", {}).get("Message") or "")
        raise EngineError(words.says(_ENGINE, _code(error), message), not _may_pass(error)) from error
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
