"""How many more replicas of a workload fit, and what runs out first."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from moorage.advise.causes import cause_of
from moorage.advise.checks import doubts
from moorage.advise.checks.watch import Watch
from moorage.advise.report import Notice, Outcome, Record, notices
from moorage.advise.subjects import NO_NODES_HINT, find_object, title
from moorage.api import codec
from moorage.api.meta import Object, ObjectMeta
from moorage.api.pod import Pod
from moorage.api.problems import ApiError, usage_error
from moorage.api.quantity import milli
from moorage.api.workloads import WORKLOAD_KINDS, AnyWorkload, DaemonSet, Scalable, StatefulSet
from moorage.scheduler.attempt import Attempt
from moorage.scheduler.explain import screen
from moorage.scheduler.plugins.node_resources_fit import NodeResourcesFit
from moorage.simulate.controllers.autoscaler import autoscaler_of
from moorage.simulate.owners import Owner
from moorage.simulate.simulation import Simulation

MOST_PLACED = 20_000  # where the answer cannot be calculated, counting stops here
_LARGEST_BATCH = 4096
# These give the same verdict on a node however many copies of the pod have been placed.
_STATIC_FILTERS = ("NodeUnschedulable", "NodeName", "TaintToleration", "NodeAffinity")


class QuotaRoom(Record, frozen=True):
    name: str
    resource: str
    additional: int


class Fit(Record, frozen=True, kw_only=True):
    additional: int | None  # the smaller of `room` and the quota's; None if it cannot be told
    limited_by: list[str]  # resources, scheduler plugins or "quota", the one that stops most nodes first
    workload: str
    replicas: int = 0  # the pods that have a node now
    pending: int = 0
    room: int | None = None  # what the nodes alone allow
    at_least: bool = False  # counting stopped at `room`
    cause: str | None = None  # why the next pod would not run
    quota: QuotaRoom | None = None  # the tightest
    hpa_maximum: int | None = None
    victims: int = 0  # the pods that would be preempted
    unknown: str | None = None
    warnings: list[Notice] = []

    @property
    def outcome(self) -> Outcome:
        return Outcome.of(problem=self.additional == 0, doubt=self.unknown)


class _Room(NamedTuple):
    pods: int
    limited_by: list[str]  # empty if counting stopped first
    cause: str | None = None
    victims: int = 0
    unknown: str | None = None


def fit_replicas(simulation: Simulation, workload: str, namespace: str | None = None, *, preempt: bool = False) -> Fit:
    """Place what is pending, and count the further pods of a workload, or copies of a pod. Changes nothing."""
    if not len(simulation.cluster.nodes):
        raise usage_error("the input has no nodes", NO_NODES_HINT)
    with simulation.trial():
        simulation.run_to_rest()
        subject = find_object(simulation.cluster, workload, (*WORKLOAD_KINDS, "Pod"), namespace)
        return replace(_fit(simulation, _top(simulation, subject), preempt), warnings=notices(simulation.warnings))


def _top(simulation: Simulation, subject: Object) -> AnyWorkload | Pod:
    """A pod or a ReplicaSet stands for the workload that sets its number."""
    owner = simulation.owner_of(subject)
    if owner and owner.state == "missing" and (reference := subject.metadata.controller):
        subject = simulation.cluster.get(reference.kind, f"{subject.namespace}/{reference.name}") or subject
    top = (simulation.cluster.get(owner.kind, owner.key) if owner else None) or subject
    if isinstance(top, DaemonSet):
        raise usage_error(f"{title(top)} has one pod on each node, and no replicas", "moorage plan shows if they fit")
    assert isinstance(top, AnyWorkload | Pod)
    return top


def _fit(simulation: Simulation, subject: AnyWorkload | Pod, preempt: bool) -> Fit:
    active = [pod for pod in ([subject] if isinstance(subject, Pod) else simulation.pods_of(subject)) if pod.active]
    placed, autoscaler = sum(bool(pod.node_name) for pod in active), autoscaler_of(simulation.cluster, subject)
    answer = Fit(additional=None, limited_by=[], workload=title(subject), replicas=placed, pending=len(active) - placed)
    answer = replace(answer, hpa_maximum=autoscaler.spec.max_replicas if autoscaler else None)
    try:
        pod = _copy(simulation, subject) if isinstance(subject, Pod) else simulation.template_pod(subject)
    except ApiError as error:
        return replace(answer, additional=0, limited_by=["admission"], cause=error.message)
    lacking = next(doubts.about_input(simulation, [pod]), None)
    gap = next(filter(None, map(simulation.gaps.about, (pod, *active))), None)
    if unknown := (lacking.message if lacking else None) or gap or simulation.scheduler.judge(pod).unknown:
        return replace(answer, unknown=unknown)
    quota, refusal = _quota_room(simulation, subject, pod)
    room = (
        None
        if preempt or (isinstance(subject, StatefulSet) and subject.spec.volume_claim_templates)
        else _calculated(simulation, pod)
    )
    room = room or _by_placing(simulation, subject, pod, preempt)
    answer = replace(answer, room=room.pods, quota=quota, victims=room.victims, at_least=not room.limited_by)
    if room.unknown:
        return replace(answer, room=None, at_least=False, unknown=room.unknown)
    allowed = 0 if refusal else quota.additional if quota else None
    if allowed is not None and allowed < room.pods:
        return replace(answer, additional=allowed, limited_by=["quota"], cause=refusal)
    limited_by = room.limited_by + ["quota"] * (allowed == room.pods)
    return replace(answer, additional=room.pods, limited_by=limited_by, cause=room.cause)


def _copy(simulation: Simulation, pod: Pod) -> Pod:
    """Return one more pod like this one, without an owner or a node."""
    metadata = ObjectMeta(generate_name=f"{pod.name}-", labels=pod.labels)
    stamped = simulation.server.identities.stamp(metadata, pod.namespace, 1, simulation.cluster.pods)
    return replace(codec.make_pod(stamped, pod.spec), node_name="")


def _quota_room(simulation: Simulation, subject: Object, pod: Pod) -> tuple[QuotaRoom | None, str | None]:
    """Return the quota that allows the fewest more pods, and the refusal if not even one is allowed."""
    quotas = simulation.server.quotas
    before = [(quota, quotas.used(quota)) for quota in quotas.in_namespace(pod.namespace)]
    refusal, rooms = quotas.refusal(pod), []
    with simulation.trial():
        simulation.cluster.put(pod)
        claims = subject.spec.volume_claim_templates if isinstance(subject, StatefulSet) and before else ()
        for template in claims:
            metadata = {"generateName": f"{template.metadata.name}-", "namespace": pod.namespace}
            claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": template.spec}
            try:
                simulation.server.create(claim)
            except ApiError as error:
                refusal = refusal or error.message
        for quota, used in before:
            for resource, amount in quotas.used(quota).items():
                if each := amount - used[resource]:
                    left = milli(quota.spec.hard[resource]) - used[resource]
                    rooms.append(QuotaRoom(quota.name, resource, max(left // each, 0)))
    return min(rooms, key=lambda room: room.additional, default=None), refusal


def _calculated(simulation: Simulation, pod: Pod) -> _Room | None:
    """Divide each node's free room by the request, if copies of the pod can hinder each other in no other way."""
    scheduler, affinity = simulation.scheduler, pod.spec.affinity
    attempt = scheduler.judge(pod)
    if attempt.node is None or scheduler.profile_of(pod).at["permit"] or pod.spec.storage or pod.node_name:
        return None
    static: tuple[str, ...] = _STATIC_FILTERS
    if not affinity.pod_affinity.required and not affinity.pod_anti_affinity.required:
        static = (*static, "InterPodAffinity")
    filters, feasible, _ = screen(scheduler, pod)
    match [plugin for plugin, _ in filters.checks if plugin.name not in static]:
        case [NodeResourcesFit() as plugin]:
            wanted, resources = plugin.wanted(pod.spec.demand), simulation.cluster.nodes.resources
        case _:
            return None
    total, limits = 0, Counter[str]()
    for row in np.flatnonzero(feasible).tolist():
        has, used = resources.allocatable[row], resources.requested[row]
        copies = {name: (has.get(name, 0) - used.get(name, 0)) // amount for name, amount in wanted}
        total += (fewest := min(copies.values()))
        limits.update(name for name, count in copies.items() if count == fewest)
    return _Room(total, _most_first(limits))


def _most_first(counts: Counter[str]) -> list[str]:
    return sorted(counts, key=lambda name: (-counts[name], name))


class _Full(Exception):
    """Ends the simulation at the first pod that does not fit."""


def _by_placing(simulation: Simulation, subject: AnyWorkload | Pod, pod: Pod, preempt: bool) -> _Room:
    scaled = Owner(subject.kind, subject.namespace, subject.name, "present") if isinstance(subject, Scalable) else None
    failures: list[Attempt] = []

    def ours(other: Pod) -> bool:
        reference = other.metadata.controller
        if scaled is None:
            return other.spec is pod.spec and other.metadata.uid in watch.made
        return watch.owner(other) == scaled or bool(reference and reference == pod.metadata.controller)

    def stop_when_full(attempt: Attempt) -> None:
        if attempt.node is None and not preempt and ours(attempt.pod) and attempt.pod.metadata.uid in watch.made:
            failures.append(attempt)
            raise _Full

    def running() -> int:
        return sum(bool(other.node_name) and other.active and ours(other) for other in simulation.cluster.pods.values())

    with simulation.trial(), Watch(simulation) as watch:
        before = running()
        simulation.on_attempt.append(stop_when_full)
        try:
            with suppress(_Full):
                for asked in _grow(simulation, subject, pod):
                    simulation.run_to_rest()
                    if running() - before < asked:
                        break
        finally:
            simulation.on_attempt.remove(stop_when_full)
        return _room_found(
            watch, [p for p in simulation.cluster.pods.values() if p.active and ours(p)], before, failures
        )


def _room_found(watch: Watch, pods: list[Pod], before: int, failures: list[Attempt]) -> _Room:
    simulation = watch.simulation
    unready = [pod for pod in pods if pod.metadata.uid in watch.made and simulation.waiting_reason(pod)]
    count = max(sum(bool(pod.node_name) for pod in pods) - before - len(unready), 0)
    pending = min((pod for pod in pods if not pod.node_name), key=lambda pod: pod.key, default=None)
    victims = len(watch.preemptors) if not failures else 0
    if pending := failures[0].pod if failures else pending:
        attempt = simulation.scheduler.judge(pending)
        attempt.remedies = ()
        limits = _limits(simulation, attempt)
        return _Room(count, limits, cause_of(simulation, pending, attempt), victims, attempt.unknown or attempt.error)
    if unready:
        return _Room(count, ["volume"], simulation.waiting_reason(unready[0]), victims)
    if count >= MOST_PLACED:
        return _Room(count, [], None, victims)
    refusal = (
        next((refusal.message for refusal in simulation.refused if refusal.key.startswith(pods[0].namespace)), None)
        if pods
        else None
    )
    return _Room(count, ["controller"], refusal or "its controller starts no further pod", victims)


def _limits(simulation: Simulation, attempt: Attempt) -> list[str]:
    """Name what is short on the nodes that the pod is meant for, or else what keeps it off them all."""
    if attempt.tally is None:
        return ["scheduler"]
    refused, limits = screen(simulation.scheduler, attempt.pod).refused, Counter[str]()
    meant = simulation.cluster.nodes.present
    for group in refused:
        meant = meant & ~group.mask if group.plugin.name in _STATIC_FILTERS else meant
    for group in refused:
        plugin = group.plugin
        if count := int(np.count_nonzero(group.mask & meant if meant.any() else group.mask)):
            names = plugin.short_of(group.state, group.code) if isinstance(plugin, NodeResourcesFit) else [plugin.name]
            limits.update(dict.fromkeys(names, count))
    return _most_first(limits)


def _grow(simulation: Simulation, subject: AnyWorkload | Pod, pod: Pod) -> Iterator[int]:
    """Ask for more and more pods, and yield how many that makes. Quotas and autoscalers are counted apart."""
    cluster = simulation.cluster
    for kind in ("ResourceQuota", "HorizontalPodAutoscaler"):
        for obj in cluster.in_namespace(kind, subject.namespace):
            cluster.remove(obj)
    if isinstance(subject, StatefulSet):  # one at a time would take quadratic time, to the same end
        cluster.put(codec.edited(subject, lambda doc: doc["spec"].update(podManagementPolicy="Parallel")))
    asked = 0
    while asked < MOST_PLACED:
        batch = min(max(asked, 1), _LARGEST_BATCH, MOST_PLACED - asked)
        asked += batch
        if isinstance(subject, Scalable):
            simulation.set_replicas(subject, subject.spec.replicas + asked)
        else:
            for _ in range(batch):
                cluster.put(_copy(simulation, pod))
        yield asked
