"""Steps against cordons, taints, nodeSelector and node affinity."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from moorage.advise.causes.node_rules import (
    CONTROL_PLANE_ROLES,
    Cordoned,
    Tainted,
    Unhealthy,
    Unmatched,
    Unselected,
    corrected,
    reports_state,
)
from moorage.advise.fixes.documents import as_written
from moorage.advise.fixes.step import Harm, Step, kubectl
from moorage.advise.lint_pods import flaws
from moorage.api.affinity import PREFERRED, REQUIRED, UNSCHEDULABLE_TAINT, Toleration
from moorage.api.canonical import child, children, ensure
from moorage.api.meta import HOSTNAME, Document
from moorage.api.node import Node
from moorage.api.selectors import Requirement
from moorage.api.text import listed

# The kubelet sets these from what the machine is, so relabelling a node would only be a lie.
_FACTS = (HOSTNAME, "kubernetes.io/os", "kubernetes.io/arch", "node.kubernetes.io/instance-type")


def uncordon(obstacles: Sequence[Cordoned], row: int) -> Iterator[Step]:
    node = obstacles[0].node(row)
    doc = as_written(node)
    spec = ensure(doc, "spec")
    spec.pop("unschedulable", None)
    spec["taints"] = [taint for taint in children(spec, "taints") if taint.get("key") != UNSCHEDULABLE_TAINT.key]
    cost = "undoes a cordon, which may be there for a drain or a repair"
    command = kubectl("uncordon", f"node/{node.name}")
    yield Step("uncordon", Harm.SOME, f"uncordon {node.name}", cost, apply=(doc,), commands=(command,))


def repair(obstacles: Sequence[Unhealthy], row: int) -> Iterator[Step]:
    node, keys = obstacles[0].node(row), {obstacle.taint_key for obstacle in obstacles}
    doc = as_written(node)
    doc["spec"]["taints"] = [taint for taint in children(doc["spec"], "taints") if taint.get("key") not in keys]
    ensure(doc, "status")["conditions"] = [{"type": "Ready", "status": "True"}]
    summary = f"repair {node.name}, which {obstacles[0].on(row)}"
    yield Step("repair", Harm.MARKED, summary, "work on the machine itself", apply=(doc,), commands=None)


def tolerate(obstacles: Sequence[Tainted], row: int) -> Iterator[Step]:
    taints, scene = [obstacle.taint for obstacle in obstacles], obstacles[0].scene
    for flaw in flaws(scene.cluster, scene.pod):
        if flaw.code == "near-miss-toleration":
            given, field = scene.pod.spec.tolerations[int(flaw.path[1])], str(flaw.path[2])
            for taint in taints:
                meant = replace(given, **{field: getattr(taint, field)})
                if meant.tolerates(taint) and taint.key not in CONTROL_PLANE_ROLES:
                    yield _correct_toleration(given, meant, field)

    def edit(spec: Document) -> None:
        for taint in taints:
            toleration = Toleration(taint.key, "Equal" if taint.value else "Exists", taint.value, taint.effect)
            spec.setdefault("tolerations", []).append(msgspec.to_builtins(toleration))

    summary = f"tolerate {listed([str(taint) for taint in taints])}"
    if any(taint.key in CONTROL_PLANE_ROLES for taint in taints):
        yield Step("control plane", Harm.NEVER_FIRST, summary, "competes with the API server and etcd", edit)
    else:
        yield Step("tolerate", Harm.COSTLY + len(taints), summary, "uses nodes that were set aside for others", edit)


def _correct_toleration(given: Toleration, meant: Toleration, field: str) -> Step:
    def edit(spec: Document) -> None:
        for toleration in children(spec, "tolerations"):
            if msgspec.convert(toleration, Toleration) == given:
                toleration[field] = getattr(meant, field)

    summary = f'correct the {field} of its toleration {given.key} to "{getattr(meant, field)}"'
    return Step("tolerate", Harm.CORRECTION, summary, "none, if that taint was meant", edit)


def labels_satisfying(rules: Sequence[Requirement]) -> dict[str, str | None] | None:
    """Return the labels to set, or with None to remove, for a node to pass these rules."""
    labels: dict[str, str | None] = {}
    for rule in rules:
        if rule.key == HOSTNAME:
            return None
        match rule.operator:
            case "In":
                labels[rule.key] = rule.values[0]
            case "Exists":
                labels[rule.key] = "true"
            case "Gt" | "Lt":
                labels[rule.key] = str(int(rule.values[0]) + (1 if rule.operator == "Gt" else -1))
            case _:
                labels[rule.key] = None
    return labels


def label_words(labels: dict[str, str | None]) -> list[str]:
    return [f"{key}-" if value is None else f"{key}={value}" for key, value in labels.items()]


def label_node(node: Node, labels: dict[str, str | None], harm: int, cost: str) -> Step:
    doc, words = as_written(node), label_words(labels)
    doc["metadata"]["labels"] = {key: value for key, value in (node.labels | labels).items() if value is not None}
    overwrites = any(key in node.labels and value is not None for key, value in labels.items())
    command = kubectl("label", f"node/{node.name}", *words, *["--overwrite"] * overwrites)
    return Step("label", harm, f"label {node.name} {' '.join(words)}", cost, apply=(doc,), commands=(command,))


def _relabel(node: Node, rules: Sequence[Requirement]) -> Iterator[Step]:
    labels = labels_satisfying(rules)
    if not labels or any(key in _FACTS or key in CONTROL_PLANE_ROLES or reports_state(key) for key in labels):
        return
    if replaced := [f"{key}={node.labels[key]}" for key in labels if key in node.labels]:
        yield label_node(node, labels, Harm.GRAVE, f"the node loses {listed(replaced)}, which other pods may rely on")
    else:
        yield label_node(node, labels, Harm.MARKED, "the label must be true of the node, and draws other pods too")


def _node_affinity(spec: Document) -> Document:
    return ensure(ensure(spec, "affinity"), "nodeAffinity")


def _correction(old: Requirement, new: Requirement) -> Step:
    def edit(spec: Document) -> None:
        if old.operator == "In" and (child(spec, "nodeSelector").get(old.key),) == old.values:
            del spec["nodeSelector"][old.key]
            spec["nodeSelector"][new.key] = new.values[0]
        for term in children(child(child(child(spec, "affinity"), "nodeAffinity"), REQUIRED), "nodeSelectorTerms"):
            for rule in children(term, "matchExpressions"):
                if msgspec.convert(rule, Requirement) == old:
                    rule.update(msgspec.to_builtins(new))

    return Step("node rule", Harm.CORRECTION, f"correct {old} to {new}", "none, if that label was meant", edit)


def select(obstacles: Sequence[Unselected], row: int) -> Iterator[Step]:
    rules, scene = [obstacle.rule for obstacle in obstacles], obstacles[0].scene
    for rule in rules:
        if meant := corrected(scene.nodes, rule):
            yield _correction(rule, meant)
            return
    yield from _relabel(scene.nodes.node(row), rules)

    def edit(spec: Document) -> None:
        if held := [rule for rule in rules if child(spec, "nodeSelector").pop(rule.key, None) is not None]:
            preference = {"matchExpressions": [msgspec.to_builtins(rule) | {"values": [*rule.values]} for rule in held]}
            _node_affinity(spec).setdefault(PREFERRED, []).append({"weight": 100, "preference": preference})

    written = ",".join(map(str, rules))
    harm = Harm.GRAVE if any(rule.key in _FACTS[1:3] for rule in rules) else Harm.COSTLY - 2
    summary = f"make its nodeSelector {written} a preference"
    yield Step("node rule", harm, summary, f"it may run on nodes without {written}", edit)


def match(obstacles: Sequence[Unmatched], row: int) -> Iterator[Step]:
    obstacle = obstacles[0]
    failing = obstacle.label_rules(row)
    for rule in failing:
        if meant := corrected(obstacle.scene.nodes, rule):
            yield _correction(rule, meant)
            return
    yield from _relabel(obstacle.node(row), failing)

    def edit(spec: Document) -> None:
        rules = _node_affinity(spec)
        for term in children(rules.pop(REQUIRED, {}), "nodeSelectorTerms"):
            if term:
                rules.setdefault(PREFERRED, []).append({"weight": 100, "preference": term})

    if all(term.empty for term in obstacle.required.node_selector_terms):
        cost = "it may run on any node until the intended matchExpressions are written in"
        yield Step("node rule", Harm.SLIGHT, "remove its empty node affinity term", cost, edit)
    else:
        cost = "it may run on nodes that the affinity excludes"
        yield Step("node rule", Harm.COSTLY - 2, "make its required node affinity a preference", cost, edit)
