"""Saving a cluster to a file that any later release can read."""

import gzip
import os
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import IO

from moorage.api.codec import encode
from moorage.api.meta import Document
from moorage.api.problems import Problem
from moorage.api.redaction import redact
from moorage.api.text import listed, printable_json
from moorage.simulate.gaps import SNAPSHOT_FORMAT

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


def snapshot_header(taken_at: str, listed_kinds: list[str], forbidden_kinds: list[str]) -> Document:
    return {
        "apiVersion": "moorage.dev/v1",
        "kind": "Snapshot",
        "metadata": {"name": "snapshot"},
        "formatVersion": SNAPSHOT_FORMAT,
        "takenAt": taken_at,
        "listedKinds": listed_kinds,
        "forbiddenKinds": forbidden_kinds,
    }


def write_snapshot(header: Document, documents: Iterable[Document], stream: IO[bytes] | gzip.GzipFile) -> None:
    """Write a JSON List with one redacted object a line, so that grep and diff work on it."""
    stream.write(b'{"apiVersion":"v1","kind":"List","items":[\n' + encode(header))
    for doc in documents:
        stream.write(b",\n" + printable_json(encode(redact(doc)).decode()).encode())
    stream.write(b"\n]}\n")


def save_snapshot(header: Document, documents: Iterable[Document], path: Path) -> None:
    """Replace the file whole or not at all. Only its owner can read it. Raises OSError."""
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        with path.open("wb") as stream:
            return write_snapshot(header, documents, stream)
    target = path.resolve()
    descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".snapshot-")
    try:
        with open(descriptor, "wb") as stream:
            if path.suffix == ".gz":
                with gzip.GzipFile("", "wb", compresslevel=6, fileobj=stream) as packed:
                    write_snapshot(header, documents, packed)
            else:
                write_snapshot(header, documents, stream)
            stream.flush()
            os.fsync(descriptor)
        os.replace(draft, target)
    finally:
        Path(draft).unlink(missing_ok=True)
