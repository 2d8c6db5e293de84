"""The objects that a machine on Kubernetes is made of, and what their status means. No cluster takes part."""

import json
from dataclasses import replace

import pytest

from dgl_bot.config.instances import Instance
from dgl_bot.fleet import pod
from dgl_bot.fleet.engine import Order, Sighting
from dgl_bot.fleet.pod_status import sighting

TOKEN = "dgl_runner_secret"


def order(**kubernetes):
    instance = Instance.model_validate({"labels": ["cpu"], "kubernetes": {"image": "runner", **kubernetes}})
    return Order("m-1", "big", instance, TOKEN, "http://bot.test", 3600, 60, "acme/widgets#1")


def job(**kubernetes):
    made = order(**kubernetes)
    return pod.job(made, made.instance.kubernetes, "owner-1")


def spec(**kubernetes):
    return job(**kubernetes)["spec"]["template"]["spec"]


def test_a_pod_runs_once_and_gets_no_rights_in_the_cluster():
    made, inner = job(), spec()
    assert (made["spec"]["backoffLimit"], made["spec"]["activeDeadlineSeconds"]) == (0, 3600)
    assert made["metadata"]["labels"][pod.OWNER_LABEL] == "owner-1"
    assert (inner["restartPolicy"], inner["automountServiceAccountToken"]) == ("Never", False)
    assert inner["containers"][0]["securityContext"]["allowPrivilegeEscalation"] is False
    assert " ".join(inner["containers"][0]["command"]).startswith(
        "dgl-runner start --once --url http://bot.test --work-dir /work/runner --name m-1"
    )


def test_the_token_is_only_in_a_secret_that_goes_with_the_job():
    secret = pod.secret(order(), "uid-1")
    assert TOKEN not in json.dumps(job())
    assert spec()["containers"][0]["env"][0]["valueFrom"] == {"secretKeyRef": {"name": "m-1", "key": "token"}}
    assert (secret["metadata"]["name"], secret["stringData"]) == ("m-1", {"token": TOKEN})
    assert secret["metadata"]["ownerReferences"][0]["uid"] == "uid-1"


def test_volumes_are_read_only_and_the_settings_reach_the_pod():
    inner = spec(
        volumes={"/data": "sets"},
        shm_size="2Gi",
        resources={"nvidia.com/gpu": "1"},
        node_selector={"pool": "gpu"},
        tolerations=[{"key": "gpu", "operator": "Exists"}],
        image_pull_secrets="registry",
    )
    (container,), volumes = inner["containers"], {each.pop("name"): each for each in inner["volumes"]}
    assert {m["mountPath"]: (m["readOnly"], volumes[m["name"]]) for m in container["volumeMounts"]} == {
        "/work": (False, {"emptyDir": {}}),
        "/dev/shm": (False, {"emptyDir": {"medium": "Memory", "sizeLimit": "2Gi"}}),
        "/data": (True, {"persistentVolumeClaim": {"claimName": "sets", "readOnly": True}}),
    }
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    assert inner["nodeSelector"] == {"kubernetes.io/os": "linux", "pool": "gpu"}
    assert inner["tolerations"] == [{"key": "gpu", "operator": "Exists"}]
    assert inner["imagePullSecrets"] == [{"name": "registry"}]


def test_a_windows_pod_has_nothing_of_linux():
    inner = spec(node_selector={"kubernetes.io/os": "windows"})
    (container,) = inner["containers"]
    assert (inner["os"], "securityContext" in container) == ({"name": "windows"}, False)
    assert [mount["mountPath"] for mount in container["volumeMounts"]] == ["C:/work"]


def runner_is(**state):
    return {"containerStatuses": [{"name": "sidecar", "state": {}}, {"name": "runner", "state": state}]}


def condition(kind, status, **others):
    return {"conditions": [{"type": kind, "status": status, **others}]}


@pytest.mark.parametrize(
    ("status", "over", "trouble"),
    [
        (runner_is(running={}), False, None),
        (runner_is(waiting={"reason": "ContainerCreating"}), False, None),
        (
            runner_is(waiting={"reason": "ImagePullBackOff", "message": "not found"}),
            False,
            "The image `runner` cannot be pulled: not found.",
        ),
        (
            runner_is(waiting={"reason": "CreateContainerConfigError", "message": "no secret"}),
            False,
            "Kubernetes says `CreateContainerConfigError`: no secret.",
        ),
        (
            condition("PodScheduled", "False", message="0/4 nodes are available. preemption: 0/4"),
            False,
            "No node can take its pod: 0/4 nodes are available.",
        ),
        (runner_is(terminated={"exitCode": 3}), True, "Its runner exited with code 3."),
        (
            runner_is(terminated={"exitCode": 137, "reason": "OOMKilled"})
            | condition("DisruptionTarget", "True", reason="TerminationByKubelet"),
            True,
            "Kubernetes says `TerminationByKubelet`.",
        ),
        (
            {"phase": "Failed", "reason": "Evicted", "message": "Low on disk"},
            True,
            "Kubernetes says `Evicted`: Low on disk.",
        ),
        (
            runner_is(terminated={"exitCode": 143})
            | condition("DisruptionTarget", "True", reason="Preempted"),
            True,
            "Kubernetes says `Preempted`.",
        ),
    ],
)
def test_what_a_pods_status_means(status, over, trouble):
    assert sighting(job(), {"spec": spec(), "status": status}, None) == Sighting(
        "m-1", "big", "m-1", over, trouble
    )


@pytest.mark.parametrize(
    ("status", "refusal", "over", "trouble"),
    [
        ({}, None, False, None),
        ({}, "exceeded quota", False, "Kubernetes says `FailedCreate`: exceeded quota."),
        (
            condition("Failed", "True", reason="DeadlineExceeded"),
            None,
            True,
            "Kubernetes says `DeadlineExceeded`.",
        ),
        (condition("Failed", "True", reason="BackoffLimitExceeded"), None, True, None),
    ],
)
def test_what_a_job_without_a_pod_means(status, refusal, over, trouble):
    assert sighting(job() | {"status": status}, None, refusal) == Sighting("m-1", "big", "m-1", over, trouble)


def test_a_job_that_is_being_deleted_is_not_stopped_again_and_its_last_words_are_kept():
    going = job()
    going["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    found = sighting(going, {"status": runner_is(terminated={"exitCode": 1, "message": "no driver"})}, None)
    assert (found.handle, found.last_words) == (None, "no driver")


def test_an_outsiders_pod_gets_only_the_public_volumes():
    made = replace(order(volumes={"/private": "a"}, public_volumes={"/open": "b"}), trusted=False)
    (container,) = pod.job(made, made.instance.kubernetes, "owner-1")["spec"]["template"]["spec"][
        "containers"
    ]
    assert [mount["mountPath"] for mount in container["volumeMounts"] if mount["readOnly"]] == ["/open"]
