"""The Kubernetes objects of one machine."""

from typing import Any

from dgl_bot.config.kubernetes import OS_LABEL, KubernetesSettings
from dgl_bot.fleet.engine import Order

OWNER_LABEL = "dgl-bot/owner"
MACHINE_LABEL = "dgl-bot/machine"
INSTANCE_ANNOTATION = "dgl-bot/instance"
_KEPT_WHEN_FINISHED = 3600
"""The service deletes a Job at once; this is for when it is gone."""
# A node that is drained to save money would take a half-done benchmark with it.
_NO_EVICTION = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}

Manifest = dict[str, Any]


def job(order: Order, settings: KubernetesSettings, owner: str) -> Manifest:
    labels = {"app.kubernetes.io/managed-by": "dgl-bot", OWNER_LABEL: owner, MACHINE_LABEL: order.name}
    notes = {INSTANCE_ANNOTATION: order.instance_name, "dgl-bot/build": order.subject}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": order.name, "labels": labels, "annotations": notes},
        "spec": {
            "backoffLimit": 0,  # the token is good for one attempt
            "activeDeadlineSeconds": order.lifetime,
            "ttlSecondsAfterFinished": _KEPT_WHEN_FINISHED,
            "template": {
                "metadata": {"labels": labels, "annotations": _NO_EVICTION | notes | settings.annotations},
                "spec": _pod(order, settings),
            },
        },
    }


def secret(order: Order, job_uid: str) -> Manifest:
    """It belongs to the Job, and so is collected with it."""
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": order.name, "uid": job_uid}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": order.name, "ownerReferences": [owner]},
        "immutable": True,
        "stringData": {"token": order.token},
    }


def _pod(order: Order, settings: KubernetesSettings) -> Manifest:
    system, work = ("windows", "C:/work") if settings.windows else ("linux", "/work")
    volumes: dict[str, Manifest] = {work: {"emptyDir": {}}}
    if not settings.windows:
        # The default of 64 MB is too little for data loaders. It counts towards the pod's memory.
        volumes["/dev/shm"] = {"emptyDir": _present(medium="Memory", sizeLimit=settings.shm_size)}
    claims = settings.public_volumes | (settings.volumes if order.trusted else {})
    for path, claim in claims.items():
        volumes[path] = {"persistentVolumeClaim": {"claimName": claim, "readOnly": True}}
    confined = {"allowPrivilegeEscalation": False, "seccompProfile": {"type": "RuntimeDefault"}}
    container = _present(
        name="runner",
        image=settings.image,
        command=order.command(f"{work}/runner"),
        env=[
            {"name": "DGL_RUNNER_TOKEN", "valueFrom": {"secretKeyRef": {"name": order.name, "key": "token"}}}
        ],
        resources=settings.resources.model_dump(),
        volumeMounts=[
            {"name": f"volume-{index}", "mountPath": path, "readOnly": path in claims}
            for index, path in enumerate(volumes)
        ],
        securityContext=None if settings.windows else confined,
        terminationMessagePolicy="FallbackToLogsOnError",
    )
    return _present(
        containers=[container],
        volumes=[{"name": f"volume-{index}", **source} for index, source in enumerate(volumes.values())],
        restartPolicy="Never",
        automountServiceAccountToken=False,
        enableServiceLinks=False,
        terminationGracePeriodSeconds=10,
        os={"name": system},
        nodeSelector={OS_LABEL: system} | settings.node_selector,
        tolerations=[toleration.model_dump(exclude_none=True) for toleration in settings.tolerations],
        runtimeClassName=settings.runtime_class,
        priorityClassName=settings.priority_class,
        imagePullSecrets=[{"name": name} for name in settings.image_pull_secrets],
    )


def _present(**fields: Any) -> Manifest:
    return {key: value for key, value in fields.items() if value is not None}
