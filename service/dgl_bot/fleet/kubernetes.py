"""Machines as Jobs in one namespace."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import urllib3
import yaml
from kubernetes import client, config

from dgl_bot.fleet import pod, pod_status
from dgl_bot.fleet.engine import CALL_TIMEOUT, EngineError, Order, Sighting
from dgl_bot.fleet.pod import Manifest
from dgl_bot.fleet.pod_status import ENGINE
from dgl_bot.reports import machines as words

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_PASSING = ("exceeded quota", "status unknown for quota", "not yet ready to handle request")
"""Refusals that have the status and the reason of a missing permission."""


class Kubernetes:
    listing_lag = 0.0

    def __init__(
        self, owner: str, kubeconfig: str | None, context: str | None, namespace: str | None
    ) -> None:
        self._owner = owner
        try:
            configuration, usual_namespace = _configuration(kubeconfig, context)
        except (config.ConfigException, OSError, yaml.YAMLError) as error:
            raise EngineError(words.no_credentials(ENGINE), permanent=True) from error
        configuration.retries = 0  # the next visit is the retry
        self._namespace = namespace or usual_namespace
        api = client.ApiClient(configuration)
        self._batch, self._core = client.BatchV1Api(api), client.CoreV1Api(api)

    def launch(self, order: Order) -> None:
        assert order.instance.kubernetes
        manifest = pod.job(order, order.instance.kubernetes, self._owner)
        job = self._call(self._batch.create_namespaced_job, body=manifest, harmless="AlreadyExists")
        for found in (
            [job] if job else self._list(self._batch.list_namespaced_job, f"metadata.name={order.name}")
        ):
            secret = pod.secret(order, found["metadata"]["uid"])
            self._call(self._core.create_namespaced_secret, body=secret, harmless="AlreadyExists")

    def survey(self) -> list[Sighting]:
        ours = f"{pod.OWNER_LABEL}={self._owner}"
        jobs = self._list(self._batch.list_namespaced_job, labels=ours)
        listed = self._list(self._core.list_namespaced_pod, labels=ours) if jobs else []
        pods = {found["metadata"]["labels"].get(pod.MACHINE_LABEL): found for found in listed}
        names = {job["metadata"]["name"]: job for job in jobs}
        refusals = self._refusals() if names.keys() - pods.keys() else {}
        return [pod_status.sighting(job, pods.get(name), refusals.get(name)) for name, job in names.items()]

    def stop(self, handle: str) -> None:
        # Without a policy, the API leaves a Job's pods running.
        self._call(
            self._batch.delete_namespaced_job,
            name=handle,
            propagation_policy="Background",
            harmless="NotFound",
        )

    def _refusals(self) -> dict[str, str]:
        """A quota or an admission rule that turns a pod away shows only in events."""
        events = self._list(self._core.list_namespaced_event, "involvedObject.kind=Job,reason=FailedCreate")
        return {event["involvedObject"]["name"]: event.get("message", "") for event in events}

    def _list(self, method: Callable[..., Any], fields: str = "", labels: str = "") -> list[Manifest]:
        return list(self._call(method, field_selector=fields, label_selector=labels)["items"] or ())

    def _call(self, method: Callable[..., Any], harmless: str | None = None, **arguments: Any) -> Manifest:
        """The reply as plain JSON, which is much quicker than the client's models.

        Empty on a refusal whose reason is `harmless`. The status would not tell: a create that loses
        a race for a quota's count gets 409 too, and has made nothing.
        """
        try:
            reply = method(
                namespace=self._namespace, _preload_content=False, _request_timeout=CALL_TIMEOUT, **arguments
            )
            return dict(json.loads(reply.data))
        except client.ApiException as error:
            reason, message = _refusal(error)
            if not reason:
                raise EngineError(words.unreachable(ENGINE)) from error
            if reason == harmless:
                return {}
            is_permanent = error.status in (400, 403, 404, 422) and not any(p in message for p in _PASSING)
            raise EngineError(words.says(ENGINE, reason, message), is_permanent) from error
        except (urllib3.exceptions.HTTPError, json.JSONDecodeError) as error:
            raise EngineError(words.unreachable(ENGINE)) from error


def _configuration(kubeconfig: str | None, context: str | None) -> tuple[Any, str]:
    """And the namespace that `kubectl` would use."""
    configuration = client.Configuration()
    kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
    if not kubeconfig and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
        config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
        return configuration, _OWN_NAMESPACE.read_text(encoding="utf-8").strip()
    # False: a refreshed credential is not written back.
    config.load_kube_config(kubeconfig, context, configuration, False)  # type: ignore[no-untyped-call]
    contexts, current = config.list_kube_config_contexts(kubeconfig)  # type: ignore[no-untyped-call]
    chosen = next((found for found in contexts if found["name"] == context), current)
    return configuration, chosen["context"].get("namespace", "default")


def _refusal(error: Any) -> tuple[str, str]:
    """The reason and the message. Empty if it was not the API server that answered."""
    try:
        status = json.loads(error.body)
        return status.get("reason") or str(status["code"]), status["message"]  # a webhook may give no reason
    except (AttributeError, TypeError, ValueError, KeyError):
        return "", ""
