"""The step of adding a node: one like a node that exists, changed as far as the pod needs."""

from collections.abc import Iterator
from itertools import count

from msgspec.structs import replace

from moorage.advise.causes.neighbours import NoDomain
from moorage.advise.causes.node_rules import CONTROL_PLANE_ROLES, OtherDaemonNode, Tainted, reports_state
from moorage.advise.causes.obstacle import Scene
from moorage.advise.fixes.documents import as_written, new_document
from moorage.advise.fixes.neighbours import domain_label
from moorage.advise.fixes.node_rules import label_words, labels_satisfying
from moorage.advise.fixes.step import Harm, Step
from moorage.api import codec
from moorage.api.canonical import child, children
from moorage.api.meta import HOSTNAME, Document
from moorage.api.pod import Pod
from moorage.api.quantity import CPU, PODS, amounts, format_amount, is_bytes
from moorage.api.selectors import Requirement
from moorage.api.text import listed


def _daemons(scene: Scene, row: int) -> list[Pod]:
    return [pod for pod in scene.residents(row) if pod.is_daemon and pod.active]


def _larger(scene: Scene, row: int, daemons: list[Pod]) -> dict[str, str]:
    """Return the allocatable amounts that must rise, for the pod to fit beside the DaemonSets' pods."""
    allocatable, larger = amounts(scene.nodes.node(row).status.allocatable), {}
    for resource, amount in ((PODS, 1), *scene.pod.spec.demand.requests):
        needed = amount + sum(1 if resource == PODS else pod.held.get(resource) for pod in daemons)
        if needed > allocatable.get(resource, 0):
            unit = 1000 if resource == CPU else 2**30 if is_bytes(resource) else 1
            larger[resource] = format_amount(resource, -(-needed // unit) * unit)
    return larger


def _labels(scene: Scene, row: int, name: str) -> dict[str, str | None] | None:
    rules: list[Requirement] = []
    for obstacle in scene.obstacles_on(row):
        rules += obstacle.label_rules(row)
        if isinstance(obstacle, NoDomain) and obstacle.key != HOSTNAME:
            rules.append(Requirement(obstacle.key, "In", (domain_label(scene, obstacle.key, name),)))
    return labels_satisfying(rules)


def add_node(scene: Scene, row: int) -> Iterator[Step]:
    if any(isinstance(obstacle, OtherDaemonNode) for obstacle in scene.obstacles):
        return
    model, daemons = scene.nodes.node(row), _daemons(scene, row)
    name = next(name for number in count(1) if (name := f"new-node-{number}") not in scene.nodes.row_of)
    changed, larger = _labels(scene, row, name), _larger(scene, row, daemons)
    if changed is None or any(key in CONTROL_PLANE_ROLES for key in changed):
        return
    barring = {obstacle.taint.key for obstacle in scene.obstacles_on(row) if isinstance(obstacle, Tainted)}
    taints = children(child(as_written(model), "spec"), "taints")
    taints = [taint for taint in taints if taint["key"] not in barring and not reports_state(taint["key"])]
    status = {"capacity": model.status.capacity | larger, "allocatable": model.status.allocatable | larger}
    node = new_document("Node", name, spec={"taints": taints}, status=status)
    labels = model.labels | changed | {HOSTNAME: name} | dict.fromkeys(barring.intersection(CONTROL_PLANE_ROLES))
    node["metadata"]["labels"] = {key: value for key, value in labels.items() if value is not None}

    differences = [f"with {listed([f'{n} {name}' for name, n in larger.items()], 9)} allocatable"] if larger else []
    differences += [f"labelled {' '.join(label_words(changed))}"] if changed else []
    differences += [f"without the taint {key}" for key in sorted(barring)]
    zone = f" (in {model.zone})" if model.zone and not changed else ""
    yield Step(
        "new node",
        Harm.COSTLY + 2 * (len(larger) + len(changed) + len(barring)),
        f"add a node like {model.name}{zone}" + (f", but {listed(differences, 9)}" if differences else ""),
        "one more machine to pay for",
        apply=(node, *_attach_limits(scene, model.name, name)),
        commands=None,
        follows=tuple(_copy_to(name, pod) for pod in daemons),
        node=name,
    )


def _attach_limits(scene: Scene, model: str, name: str) -> list[Document]:
    limits = scene.cluster.get("CSINode", model)
    return [new_document("CSINode", name, spec=as_written(limits).get("spec"))] if limits else []


def _copy_to(node_name: str, pod: Pod) -> Pod:
    metadata = replace(pod.metadata, name=f"{pod.name}-{node_name}")
    return replace(codec.make_pod(metadata, pod.spec), node_name=node_name)
