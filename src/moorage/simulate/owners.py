"""Who owns a pod, and which pods a workload owns (loading rule 5)."""

from typing import Literal, NamedTuple, TypeVar

from moorage.api.kinds import qualified_kind
from moorage.api.meta import Object, OwnerReference, key_of
from moorage.api.pod import Pod
from moorage.api.workloads import POD_TEMPLATE_HASH, WORKLOAD_KINDS, Job, ReplicaSet
from moorage.cluster.cluster import Cluster

T = TypeVar("T", bound=Object)

# Marks an object that was missing from the input, and was made up from what its pods show.
STAND_IN = "moorage.io/stand-in"


class Owner(NamedTuple):
    """`missing` is a built-in kind that the input lacks: it acts by its kind. What an `unknown` one does is not known."""

    kind: str
    namespace: str
    name: str
    state: Literal["present", "missing", "unknown"]

    @property
    def key(self) -> str:
        return key_of(self.namespace, self.name)

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


def kind_of(reference: OwnerReference) -> str:
    """Return the qualified kind, so that OpenKruise's StatefulSet is not a StatefulSet."""
    return qualified_kind(reference.api_version, reference.kind)


def refers_to(reference: OwnerReference | None, owner: Object) -> bool:
    """Given that the names agree, tell the owner from an earlier object of its name and from a namesake kind."""
    if reference is None or kind_of(reference) != owner.kind:
        return False
    return reference.uid == owner.metadata.uid or not reference.uid or not owner.metadata.uid


def reference_to(owner: Object) -> OwnerReference:
    api_version = {"ReplicationController": "v1", "Pod": "v1", "Job": "batch/v1", "CronJob": "batch/v1"}
    return OwnerReference(
        api_version.get(owner.kind, "apps/v1"),
        owner.kind,
        owner.name,
        owner.metadata.uid,
        controller=True,
        block_owner_deletion=True,
    )


def controller_of(cluster: Cluster, obj: Object) -> Object | None:
    if (reference := obj.metadata.controller) is None:
        return None
    owner = cluster.get(kind_of(reference), key_of(obj.namespace, reference.name))
    return owner if owner is not None and refers_to(reference, owner) else None


def dependants(cluster: Cluster, owner: Object, model: type[T]) -> list[T]:
    """Return the objects of one type that the owner controls, in no particular order."""
    found, uid, kind = [], owner.metadata.uid, owner.kind.partition(".")[0]
    for obj in cluster.owned_by(owner.namespace, kind, owner.name).values():
        if isinstance(obj, model):
            references = obj.metadata.owner_references
            if (uid and references[0].uid == uid) or refers_to(obj.metadata.controller, owner):
                found.append(obj)
    return found


def deployment_name(replica_set_name: str, labels: dict[str, str]) -> str | None:
    """Return the Deployment that a ReplicaSet of this name, with pods of these labels, must come from."""
    name, _, suffix = replica_set_name.rpartition("-")
    return name if name and suffix == labels.get(POD_TEMPLATE_HASH) else None


def is_stand_in(obj: Object) -> bool:
    return STAND_IN in obj.metadata.annotations


def owner_of(cluster: Cluster, obj: Object) -> Owner | None:
    """Climb to the top built-in workload. An operator above that one is left out: the workload is what makes pods."""
    reference = obj.metadata.controller
    if reference is None or (kind := kind_of(reference)) == "Node":
        return None
    if kind not in WORKLOAD_KINDS:
        return Owner(kind, obj.namespace, reference.name, "unknown")
    owner = controller_of(cluster, obj)
    if owner is None:
        if kind == "ReplicaSet" and (name := deployment_name(reference.name, obj.labels)):
            state: Literal["present", "missing"] = "missing"
            if cluster.get("Deployment", key_of(obj.namespace, name)):
                state = "present"
            return Owner("Deployment", obj.namespace, name, state)
        return Owner(kind, obj.namespace, reference.name, "missing")
    parent = owner.metadata.controller
    if parent and (kind, parent.kind) in (("ReplicaSet", "Deployment"), ("Job", "CronJob")):
        above = owner_of(cluster, owner)
        if above and above.state != "unknown":
            return above
    return Owner(kind, obj.namespace, owner.name, "missing" if is_stand_in(owner) else "present")


def pods_of(cluster: Cluster, workload: Object | Owner) -> list[Pod]:
    """Return the pods that a workload owns, itself or through ReplicaSets or Jobs, by name."""
    obj = cluster.get(workload.kind, workload.key)
    if obj is not None:
        owned = dependants(cluster, obj, Object)
    else:
        owned = list(cluster.owned_by(workload.namespace, workload.kind.partition(".")[0], workload.name).values())
    pods = [pod for pod in owned if isinstance(pod, Pod)]
    for middle in owned:
        if isinstance(middle, ReplicaSet | Job):
            pods += dependants(cluster, middle, Pod)
    return sorted(pods, key=lambda pod: pod.key)
