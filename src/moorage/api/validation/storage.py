"""Volumes, claims and storage classes."""

from collections.abc import Sequence

import msgspec

from moorage.api.canonical import child
from moorage.api.problems import FieldPath
from moorage.api.quantity import ResourceList, milli
from moorage.api.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from moorage.api.validation.errors import Errors, forbidden, invalid, one_of, required
from moorage.api.validation.names import key_errors, selector_errors
from moorage.api.validation.placement import node_selector_errors

_ACCESS_MODES = ("ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod")


def _mode_errors(access_modes: Sequence[str], volume_mode: str, when_missing: str) -> Errors:
    path = ("spec", "accessModes")
    if not access_modes:
        yield required(path, when_missing, "most disks are ReadWriteOnce")
    for mode in access_modes:
        yield from one_of(path, mode, _ACCESS_MODES)
    if "ReadWriteOncePod" in access_modes and len(set(access_modes)) > 1:
        yield forbidden(path, "may not use ReadWriteOncePod with other access modes")
    yield from one_of(("spec", "volumeMode"), volume_mode, ("Block", "Filesystem"))


def _size_errors(path: FieldPath, resources: ResourceList) -> Errors:
    if "storage" not in resources:
        yield required(path, hint='give a size, as in "storage: 10Gi"')
    elif milli(resources["storage"]) <= 0:
        yield invalid(path, resources["storage"], "must be greater than zero")


def claim_spec_errors(claim: PersistentVolumeClaim) -> Errors:
    spec = claim.spec
    yield from _mode_errors(spec.access_modes, spec.volume_mode, "at least 1 access mode is required")
    yield from selector_errors(("spec", "selector"), spec.selector)
    yield from _size_errors(("spec", "resources", "requests", "storage"), spec.resources.requests)


def volume_errors(volume: PersistentVolume) -> Errors:
    spec = volume.spec
    yield from _mode_errors(spec.access_modes, spec.volume_mode, "")
    yield from _size_errors(("spec", "capacity"), spec.capacity)
    policy = spec.persistent_volume_reclaim_policy
    yield from one_of(("spec", "persistentVolumeReclaimPolicy"), policy, ("Delete", "Recycle", "Retain"))
    if spec.node_affinity.required is not None:
        yield from node_selector_errors(("spec", "nodeAffinity", "required"), spec.node_affinity.required)
    elif "local" in child(msgspec.json.decode(volume.raw), "spec"):
        yield required(("spec", "nodeAffinity"), "Local volume requires node affinity")


def storage_class_errors(storage_class: StorageClass) -> Errors:
    if not storage_class.provisioner:
        yield required(("provisioner",))
    yield from one_of(("reclaimPolicy",), storage_class.reclaim_policy, ("Delete", "Retain"))
    yield from one_of(("volumeBindingMode",), storage_class.volume_binding_mode, ("Immediate", "WaitForFirstConsumer"))
    for index, term in enumerate(storage_class.allowed_topologies):
        for position, rule in enumerate(term.match_label_expressions):
            at = ("allowedTopologies", index, "matchLabelExpressions", position)
            yield from key_errors((*at, "key"), rule.key)
            if not rule.values:
                yield required((*at, "values"))
