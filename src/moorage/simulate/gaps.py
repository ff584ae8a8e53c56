"""What the input leaves out, for answers that must not be "safe" by omission."""

from collections.abc import Collection, Iterable

import msgspec
from msgspec import Struct

from moorage.api.meta import Model, parse_time
from moorage.api.pod import Pod
from moorage.api.problems import InputError, Problem
from moorage.api.text import listed
from moorage.api.validation.shapes import is_time
from moorage.manifests.manifest import Manifest

SNAPSHOT_KIND = "Snapshot.moorage.dev"
SNAPSHOT_FORMAT = 1

# For kinds that may not be listed: the answers that suffer.
_WEAKENED = {
    ("PodDisruptionBudget",): "drains, rebalancing and preemption cannot honour budgets",
    ("PersistentVolume", "PersistentVolumeClaim", "StorageClass"): "where a pod with a volume can run is not known",
    ("CSIDriver", "CSINode", "CSIStorageCapacity", "VolumeAttachment"): (
        "limits on attached volumes and on storage capacity are not applied"
    ),
    ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "CronJob", "Job"): (
        "a changed manifest looks like a new workload, and evicted pods are replaced by copies"
    ),
    ("HorizontalPodAutoscaler",): "the bounds of autoscalers do not count in replica numbers",
    ("Service",): "default spreading may score nodes differently",
    ("Namespace",): "what a namespaceSelector matches is not known",
    ("PriorityClass", "RuntimeClass"): "the priority and overhead of new pods are not known",
    ("LimitRange", "ResourceQuota"): "new pods get no default requests and meet no quota, so too many may fit",
    ("NodeMetrics", "PodMetrics"): "rebalancing cannot go by measured usage",
}


def forbidden_warnings(kinds: Collection[str]) -> list[Problem]:
    hint = "ask for the right to list them in all namespaces"
    return [
        Problem("forbidden-kinds", f"may not list {listed(missing, len(missing))}: {effect}", hint=hint)
        for group, effect in _WEAKENED.items()
        if (missing := [kind for kind in group if kind in kinds])
    ]


class Gaps(Struct, frozen=True):
    """Hand-written input is taken to be whole, so only a dump has gaps."""

    kinds: frozenset[str] = frozenset()  # that the cluster may well have, and the input does not
    claims: frozenset[str] = frozenset()  # the keys of those that are missing, or whose volume or class is
    pods: bool = False  # some pods are missing, so nodes are fuller than they look

    @property
    def budgets(self) -> bool:
        """Whether an eviction that looks allowed may be refused."""
        return "PodDisruptionBudget" in self.kinds

    def about(self, pod: Pod) -> str | None:
        """Say why it cannot be told where this pod, or one like it, could go."""
        key = next((key for key in pod.claim_keys if key in self.claims), None)
        return key and f"the input lacks PersistentVolumeClaim {key}, or its volume or class"


class _Versioned(Model, frozen=True):
    format_version: int


class SnapshotHeader(_Versioned, frozen=True):
    """The first object of a snapshot or of a live read."""

    taken_at: str = ""
    listed_kinds: frozenset[str] = frozenset()  # if the input has none of such a kind, neither has the cluster
    forbidden_kinds: frozenset[str] = frozenset()

    @property
    def time(self) -> float | None:
        return parse_time(self.taken_at) if is_time(self.taken_at) else None


NO_HEADER = SnapshotHeader(SNAPSHOT_FORMAT)


def read_header(manifests: Iterable[Manifest]) -> SnapshotHeader:
    """Return the last header among these. Raises InputError if one cannot be read."""
    header = NO_HEADER
    for manifest in manifests:
        try:
            version = msgspec.json.decode(manifest.raw, type=_Versioned).format_version
            if version > SNAPSHOT_FORMAT:
                message = f"this snapshot has format {version}, and this moorage reads up to {SNAPSHOT_FORMAT}"
                hint = "upgrade moorage, or take the snapshot again with this version"
                raise InputError(Problem("snapshot-version", message, manifest.locate(("formatVersion",)), hint))
            header = msgspec.json.decode(manifest.raw, type=SnapshotHeader)
        except msgspec.ValidationError as error:
            message = f"the snapshot's header is damaged: {str(error).replace('`', '')}"
            raise InputError(Problem("snapshot-header", message, manifest.locate(), "take it again")) from None
    return header
