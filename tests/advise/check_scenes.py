"""Small dumped clusters for the tests of `check`."""

from builders import (
    apart,
    has,
    node,
    obj,
    pod,
    priority_class,
    simulation,
    term,
    workload,
)

from moorage.api.meta import ZONE

A, B, C = node("a", zone="east"), node("b", zone="west"), node("c", zone="west")
HIGH = priority_class("high", 1000)
APART = {"affinity": apart(term("web"))}
NO_SURGE = {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}


def dumped(doc):
    metadata = doc["metadata"]
    namespace = {} if doc["kind"] in ("Node", "PersistentVolume") else {"namespace": "default"}
    return doc | {"metadata": namespace | metadata | {"uid": f"uid-{doc['kind']}-{metadata['name']}"}}


def owned(doc, kind, name, api_version="apps/v1"):
    reference = {"apiVersion": api_version, "kind": kind, "name": name, "uid": f"uid-{kind}-{name}", "controller": True}
    return doc | {"metadata": doc["metadata"] | {"ownerReferences": [reference]}}


def running(name, on, *, kind="Deployment", extra=None, **spec):
    """A workload with a Ready pod on each of the nodes in `on`."""
    owner = ("ReplicaSet", f"{name}-1") if kind == "Deployment" else (kind, name)
    labels = {"pod-template-hash": "1"} if kind == "Deployment" else {}
    pods = [owned(pod(f"{name}-{i}", on=at, app=name, labels=labels, **spec), *owner) for i, at in enumerate(on)]
    top = workload(name, None if kind == "DaemonSet" else len(on), kind=kind, extra=extra, **spec)
    if "priorityClassName" in spec:
        pods = [doc | {"spec": doc["spec"] | {"priority": 1000}} for doc in pods]
    return [dumped(top), *map(dumped, pods)]


def header(*forbidden):
    listed = ["PodDisruptionBudget", "Pod", "Node", "CSINode"]
    return obj("moorage.dev/v1", "Snapshot", "snapshot", formatVersion=1, listedKinds=listed, forbiddenKinds=forbidden)


def cluster(*parts, whole=True, **options):
    objects = [doc for part in parts for doc in (part if isinstance(part, list) else [part])]
    return simulation(*([header()] if whole else []), *objects, **options)


def disk(name="data", zone=None):
    modes = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    pinned = {"nodeAffinity": {"required": {"nodeSelectorTerms": [has(ZONE, zone)]}}} if zone else {}
    source = {"csi": {"driver": "disk.example.com", "volumeHandle": name}, "capacity": {"storage": "1Gi"}}
    claim = modes | {"volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
    return [
        obj("v1", "PersistentVolume", name, spec=modes | pinned | source),
        obj("v1", "PersistentVolumeClaim", name, spec=claim),
    ]


USES_DISK = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}


def not_ready(doc):
    return doc | {"status": doc["status"] | {"conditions": [{"type": "Ready", "status": "False"}]}}


def with_last_unready(docs):
    return [*docs[:-1], not_ready(docs[-1])]


def autoscaler(name, maximum):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    return obj(
        "autoscaling/v2", "HorizontalPodAutoscaler", name, spec={"scaleTargetRef": target, "maxReplicas": maximum}
    )


def outcome(answer):
    (check,) = answer.checks
    return check.verdict, *(finding.code for finding in check.findings[:1])
