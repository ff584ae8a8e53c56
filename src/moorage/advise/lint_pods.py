"""Mistakes in one pod spec. Each rule must be sure: a finding that is often wrong teaches people to skip them all."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from moorage.api.affinity import PREFERRED, REQUIRED, PodAffinityTerm, Taint, Toleration, tolerated
from moorage.api.pod import Pod
from moorage.api.problems import FieldPath, closest
from moorage.api.quantity import CPU, is_bytes, milli
from moorage.api.selectors import compile_selector
from moorage.api.text import counted
from moorage.cluster.cluster import Cluster

_MEBIBYTE_MILLI = 2**20 * 1000
_NODE_TERMS = ("affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")
_SPREAD = "topologySpreadConstraints"


class Flaw(NamedTuple):
    code: str
    path: FieldPath  # from the pod spec
    message: str
    hint: str


def flaws(cluster: Cluster, pod: Pod) -> Iterator[Flaw]:
    yield from _units(pod)
    yield from _spread_selectors(cluster, pod)
    yield from _topology_keys(cluster, pod)
    yield from _node_terms(pod)
    yield from _tolerations(cluster, pod)


def _units(pod: Pod) -> Iterator[Flaw]:
    spec = pod.spec
    groups = {"containers": spec.containers, "initContainers": spec.init_containers}
    holders: list[tuple[FieldPath, str, object]] = [((), "the pod", spec.resources)]
    for field, containers in groups.items():
        holders += [((field, i), f"container {c.name}", c.resources) for i, c in enumerate(containers)]
    for path, holder, resources in holders:
        seen = set()  # a missing request is filled in from the limit, and is the same mistake
        for side in ("limits", "requests"):
            for resource, amount in getattr(resources, side).items():
                if (resource, amount) not in seen and (fault := _unit_fault(resource, str(amount))):
                    message = f"{resource}: {amount} in the {side} of {holder} is {fault[0]}"
                    yield Flaw("wrong-unit", (*path, "resources", side, resource), message, f"write {fault[1]}")
                seen.add((resource, amount))


def _unit_fault(resource: str, amount: str) -> tuple[str, str] | None:
    """Return what the amount means, and what was probably meant."""
    if resource == CPU and amount.endswith(("M", "Mi")):
        return f"{milli(amount) // 1000:,} cores", f"{amount.rstrip('Mi')}m"
    # An API server stores 1.1Gi as 1181116006400m, so the suffix alone proves nothing.
    if not is_bytes(resource) or not 0 < milli(amount) < _MEBIBYTE_MILLI:
        return None
    if amount.endswith("m"):
        size = milli(amount) / 1000
        return f"{size:g} {'of a byte' if size < 1 else 'bytes'}, as m means thousandths", f"{amount[:-1]}Mi"
    return (counted(int(amount), "byte"), f"a unit, such as {amount}Mi") if amount.isdecimal() else None


def _spread_selectors(cluster: Cluster, pod: Pod) -> Iterator[Flaw]:
    for index, constraint in enumerate(pod.spec.topology_spread_constraints):
        given, subject = constraint.label_selector, f"the spread constraint on {constraint.topology_key}"
        selector = compile_selector(given)
        if given is None or not (selector.requirements or constraint.match_label_keys):
            message = f"{subject} has {'an empty' if given else 'no'} labelSelector, so it counts no pods"
            yield Flaw(
                "spread-without-selector", (_SPREAD, index), message, "add a labelSelector with the pod's labels"
            )
        elif not selector.matches(pod.labels) and not cluster.select_pods(pod.namespace, selector):
            message = f"{subject} selects {selector}, which matches no pod, not even this one"
            yield Flaw("spread-selects-nothing", (_SPREAD, index, "labelSelector"), message, "use the pod's own labels")


def _pod_terms(pod: Pod) -> Iterator[tuple[FieldPath, PodAffinityTerm]]:
    affinity = pod.spec.affinity
    for name, side in (("podAffinity", affinity.pod_affinity), ("podAntiAffinity", affinity.pod_anti_affinity)):
        for index, term in enumerate(side.required):
            yield ("affinity", name, REQUIRED, index), term
        for index, weighted in enumerate(side.preferred):
            yield ("affinity", name, PREFERRED, index, "podAffinityTerm"), weighted.pod_affinity_term


def _topology_keys(cluster: Cluster, pod: Pod) -> Iterator[Flaw]:
    nodes = cluster.nodes
    uses: list[tuple[FieldPath, str, bool]] = [
        ((_SPREAD, index), constraint.topology_key, constraint.when_unsatisfiable == "DoNotSchedule")
        for index, constraint in enumerate(pod.spec.topology_spread_constraints)
    ]
    uses += [(path, term.topology_key, REQUIRED in path) for path, term in _pod_terms(pod)]
    for path, key, hard in uses:
        if not len(nodes) or nodes.domains(key).size:
            continue
        keys = {name for node in nodes.at if node for name in node.labels}
        last = key.rpartition("/")[2]
        meant = closest(key, keys, 0.85) or min((k for k in keys if k.endswith(f"/{last}")), key=len, default=None)
        # Charts ship soft zone rules that are meant to lie idle where there are no zones.
        if hard or meant:
            effect = "the pod fits nowhere" if hard and "podAntiAffinity" not in path else "the rule does nothing"
            hint = f'did you mean "{meant}"?' if meant else "label the nodes, or use a key that they have"
            yield Flaw(
                "unknown-topology-key", (*path, "topologyKey"), f"no node has the label {key}, so {effect}", hint
            )


def _node_terms(pod: Pod) -> Iterator[Flaw]:
    required = pod.spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    for index, term in enumerate(terms):
        if term.empty:
            message = "an empty node selector term matches no node"
            yield Flaw("empty-term", (*_NODE_TERMS, index), message, "look for a misspelt matchExpressions")
    rules = [{*term.match_expressions, *term.match_fields} for term in terms if not term.empty]
    own = [sorted(of_term - set.intersection(*rules)) for of_term in rules]
    if len(own) > 1 and all(own) and all(r.operator in ("NotIn", "DoesNotExist") for rest in own for r in rest):
        either = " or ".join(",".join(map(str, rest)) for rest in own)
        message = f"node selector terms are ORed, so a node that passes just one of them is allowed: {either}"
        yield Flaw("ored-exclusions", _NODE_TERMS, message, "put all the expressions in one matchExpressions")


def _tolerations(cluster: Cluster, pod: Pod) -> Iterator[Flaw]:
    taints, tolerations = cluster.nodes.taints, pod.spec.tolerations
    # Kubernetes' own tolerations name one effect on purpose.
    barring = sorted(t for t in taints if not t.key.startswith("node.kubernetes.io/") and not tolerated(t, tolerations))
    for index, toleration in enumerate(tolerations if barring else ()):
        if not any(map(toleration.tolerates, taints)):
            for taint in barring:
                if field := _near_miss(toleration, taint):
                    message = f"the toleration of {toleration.key} misses the taint {taint} by its {field}"
                    hint = f'set {field}: "{getattr(taint, field)}"'
                    yield Flaw("near-miss-toleration", ("tolerations", index, field), message, hint)
                    break


def _near_miss(toleration: Toleration, taint: Taint) -> str | None:
    """Return the one field by which the toleration fails, if it looks like a slip."""
    wrong = {
        "key": toleration.key != taint.key,
        "value": toleration.operator != "Exists" and toleration.value != taint.value,
        "effect": toleration.effect not in ("", taint.effect),
    }
    match [field for field, differs in wrong.items() if differs]:
        case ["key"] if is_slip(toleration.key, taint.key):
            return "key"
        case ["value"] if not toleration.value or not taint.value or is_slip(toleration.value, taint.value):
            return "value"
        case ["effect"] if toleration.key and taint.effect != "PreferNoSchedule":
            return "effect"
    return None


def is_slip(one: str, other: str) -> bool:
    """Case, punctuation, a dropped letter or two swapped ones. team-a and team-b are different pools, not a slip."""
    short, long = sorted((re.sub(r"[\W_]", "", text.lower()) for text in (one, other)), key=len)
    if short == long or len(short) < 3:
        return short == long
    dropped = (long[:i] + long[i + 1 :] for i in range(len(long)) if long[i].isalpha())
    swapped = (long[:i] + long[i + 1] + long[i] + long[i + 2 :] for i in range(len(long) - 1) if long[i].isalpha())
    return short in (*dropped, *swapped)
