"""Steps against spreading, pod affinity and anti-affinity."""

from collections.abc import Iterator, Sequence

import msgspec

from moorage.advise.causes.neighbours import Avoided, NoDomain, Repelled, Skewed, Unaccompanied, outgoing_pods
from moorage.advise.causes.node_rules import meant_key, misspelt
from moorage.advise.causes.obstacle import Scene, domain_noun, pods_matching
from moorage.advise.fixes.node_rules import label_node
from moorage.advise.fixes.others import edit_others
from moorage.advise.fixes.step import Edit, Harm, Step
from moorage.api.affinity import PREFERRED, REQUIRED, PodAffinityTerm
from moorage.api.canonical import child, children, ensure
from moorage.api.meta import HOSTNAME, Document
from moorage.api.pod import Pod
from moorage.api.templates import HASH_LABEL
from moorage.api.text import listed
from moorage.cluster.terms import Term, terms_of
from moorage.scheduler.plugins.pod_topology_spread import HARD, SOFT


def _hard(spec: Document, key: str) -> list[Document]:
    constraints = children(spec, "topologySpreadConstraints")
    return [c for c in constraints if (c.get("topologyKey"), c.get("whenUnsatisfiable")) == (key, HARD)]


def _set_spread(key: str, **fields: object) -> Edit:
    def edit(spec: Document) -> None:
        for constraint in _hard(spec, key):
            constraint.update(fields)

    return edit


def _soften_spread(keys: list[str]) -> Step:
    def edit(spec: Document) -> None:
        for constraint in [found for key in keys for found in _hard(spec, key)]:
            constraints, twin = spec["topologySpreadConstraints"], (constraint["topologyKey"], SOFT)
            if any((other.get("topologyKey"), other.get("whenUnsatisfiable")) == twin for other in constraints):
                constraints.remove(constraint)  # a pod may have only one soft constraint for a key
            else:
                constraint.update(whenUnsatisfiable=SOFT, minDomains=None)

    nouns = listed([domain_noun(key) for key in keys])
    summary = f"set whenUnsatisfiable: {SOFT} on its {nouns} spread"
    return Step("soften spread", Harm.MARKED + len(keys), summary, f"gives up guaranteed {nouns} spreading", edit)


def domain_label(scene: Scene, key: str, node_name: str) -> str:
    """Return a value of a topology key for a node that has none."""
    values = scene.nodes.domains(key).values
    return node_name if key == HOSTNAME else min(filter(None, values), default=f"{key.rpartition('/')[2]}-1"[-63:])


def _rekey(scene: Scene, key: str) -> Iterator[Step]:
    if meant := meant_key(scene.nodes, key):

        def edit(spec: Document) -> None:
            for rule in (*_hard(spec, key), *_required(spec, "podAffinity")):
                if rule.get("topologyKey") == key:
                    rule["topologyKey"] = meant

        summary = f"correct its topologyKey {key} to {meant}"
        yield Step("label", Harm.CORRECTION, summary, "none, if that label was meant", edit)


def give_domain(obstacles: Sequence[NoDomain], row: int) -> Iterator[Step]:
    scene, node, keys = obstacles[0].scene, obstacles[0].node(row), [obstacle.key for obstacle in obstacles]
    yield from _rekey(scene, keys[0])
    labels: dict[str, str | None] = {key: domain_label(scene, key, node.name) for key in keys}
    cost = "the value must say where the node really is, and nodes without the label stay unusable"
    yield label_node(node, labels, Harm.SOME + 5, cost)
    yield _soften_spread(keys)


def even_out(obstacles: Sequence[Skewed], row: int) -> Iterator[Step]:
    obstacle = obstacles[0]
    constraint, scene = obstacle.spread.constraint, obstacle.scene
    key, noun = constraint.topology_key, domain_noun(constraint.topology_key)

    def step(kind: str, harm: int, cost: str, **fields: object) -> Step:
        ((field, value),) = fields.items()
        summary = f"set {field}: {value} on its {noun} spread".replace("'", "")
        return Step(kind, harm, summary, cost, _set_spread(key, **fields))

    if obstacle.too_few_domains and obstacle.domain_count:
        cost = f"its pods may cover only {obstacle.domain_count} of {constraint.min_domains} domains"
        yield step("spread policy", Harm.SLIGHT + 5, cost, minDomains=obstacle.domain_count)
    if constraint.node_taints_policy != "Honor" and scene.nodes.untolerated(scene.pod.spec.tolerations).any():
        yield step("spread policy", Harm.CORRECTION + 5, "tainted nodes no longer count", nodeTaintsPolicy="Honor")
    if constraint.node_affinity_policy != "Honor" and scene.pod.spec.node_rules:
        cost = "nodes that it does not select no longer count"
        yield step("spread policy", Harm.CORRECTION + 5, cost, nodeAffinityPolicy="Honor")
    if outgoing_pods(scene.cluster.index.select(obstacle.spread.query), scene.pod):
        keys = [*constraint.match_label_keys, HASH_LABEL]
        yield step("spread policy", Harm.CORRECTION + 5, "each revision is spread by itself", matchLabelKeys=keys)
    if (skew := obstacle.skew(row)) > constraint.max_skew:
        cost = f"one {noun} may hold {skew} more than another"
        yield step("skew", Harm.SOME + 3 * (skew - constraint.max_skew), cost, maxSkew=skew)
    yield _soften_spread([other.spread.constraint.topology_key for other in obstacles])


def _required(spec: Document, side: str) -> list[Document]:
    return children(child(child(spec, "affinity"), side), REQUIRED)


def _soften(side: str, terms: Sequence[PodAffinityTerm]) -> Edit:
    """The terms come from an admitted pod, so their selectors may hold more than a template's do."""

    def is_one_of_them(written: Document) -> bool:
        term = msgspec.convert(written, PodAffinityTerm)
        return any(_without_label_keys(term) == _without_label_keys(other) for other in terms)

    def edit(spec: Document) -> None:
        for term in filter(is_one_of_them, _required(spec, side)):
            rules = spec["affinity"][side]
            rules[REQUIRED].remove(term)
            rules.setdefault(PREFERRED, []).append({"weight": 100, "podAffinityTerm": term})

    return edit


def _without_label_keys(term: PodAffinityTerm) -> object:
    merged = (*term.match_label_keys, *term.mismatch_label_keys)
    rules = term.label_selector and [
        rule for rule in term.label_selector.compiled.requirements if rule.key not in merged
    ]
    return rules, term.topology_key, term.namespaces, term.namespace_selector, merged


def _as_written(pod: Pod, terms: Sequence[Term]) -> list[PodAffinityTerm]:
    compiled = terms_of(pod.spec.affinity, pod.namespace).anti_affinity
    return [
        given
        for given, term in zip(pod.spec.affinity.pod_anti_affinity.required, compiled, strict=False)
        if term in terms
    ]


def tolerate_neighbours(obstacles: Sequence[Avoided], row: int) -> Iterator[Step]:
    scene, terms = obstacles[0].scene, [obstacle.term for obstacle in obstacles]
    owner, here = scene.simulation.owner_of(scene.pod), scene.nodes.mask_of([row])
    siblings = {
        pod: None
        for other in scene.obstacles_on(row)
        if isinstance(other, Repelled) and other.term in terms
        for pod in other.near(here)
        if owner and scene.simulation.owner_of(pod) == owner
    }
    selectors = listed(list(dict.fromkeys(pods_matching(term.selector) for term in terms)))
    summary = f"make its anti-affinity to {selectors} a preference"
    cost = f"such pods may share a {domain_noun(terms[0].topology_key)}, and fail together"
    edit = _soften("podAntiAffinity", _as_written(scene.pod, terms))
    yield Step("anti-affinity", Harm.MARKED + 5, summary, cost, edit, tuple(siblings))


def _own_labels(holders: list[Pod], pod: Pod) -> list[tuple[str, str]]:
    """Return the lasting labels that all the holders have, and the pod does not."""
    return [
        (key, value)
        for key, value in sorted(holders[0].labels.items())
        if pod.labels.get(key) != value and not key.endswith(("-hash", "pod-name", "-index", "-uid", "version"))
        if all(holder.labels.get(key) == value for holder in holders)
    ]


def be_tolerated(obstacles: Sequence[Repelled], row: int) -> Iterator[Step]:
    obstacle = obstacles[0]
    scene, term = obstacle.scene, obstacle.term
    holders = obstacle.near(scene.nodes.mask_of([row]))
    if not holders:
        return
    written, names = _as_written(holders[0], [term]), scene.pod_names(holders)
    own = _own_labels(holders, scene.pod)
    apart = tuple(holders) if term.selector.matches(holders[0].labels) else ()  # they repel their own replacements
    if own and apart:
        key, value = own[0]

        def narrow(spec: Document) -> None:
            for given in _required(spec, "podAntiAffinity"):
                if _without_label_keys(msgspec.convert(given, PodAffinityTerm)) == _without_label_keys(written[0]):
                    ensure(ensure(given, "labelSelector"), "matchLabels")[key] = value

        summary = f"narrow the anti-affinity of {names} to {key}={value}"
        cost = "they then avoid only their own kind"
        step = Step("their anti-affinity", Harm.SOME + 5, summary, cost, narrow, apart)
        yield from edit_others(scene, holders, step)
    summary = f"make the anti-affinity of {names} to {pods_matching(term.selector)} a preference"
    cost, edit = (
        f"they may share a {domain_noun(term.topology_key)} with such pods",
        _soften("podAntiAffinity", written),
    )
    yield from edit_others(scene, holders, Step("their anti-affinity", Harm.RISKY, summary, cost, edit, apart))


def do_without(obstacles: Sequence[Unaccompanied], row: int) -> Iterator[Step]:
    obstacle = obstacles[0]
    scene = obstacle.scene
    for key in obstacle.missing_keys(row)[:1]:
        yield from _rekey(scene, key)
    if not obstacle.company():
        yield from _find_company(obstacle)
    edit = _soften("podAffinity", scene.pod.spec.affinity.pod_affinity.required)
    summary = "make its pod affinity a preference"
    yield Step("affinity", Harm.MARKED + 5, summary, "it may run away from such pods, or before any exists", edit)


def _find_company(obstacle: Unaccompanied) -> Iterator[Step]:
    scene = obstacle.scene
    if others := obstacle.elsewhere():
        namespace = min(pod.namespace for pod in others)

        def widen(spec: Document) -> None:
            for term in _required(spec, "podAffinity"):
                term["namespaces"] = sorted({*term.get("namespaces", ()), namespace})

        summary = f"point its pod affinity at namespace {namespace}"
        yield Step("affinity namespace", Harm.SLIGHT, summary, "none, if those pods were meant", widen)
    groups = [group for group in scene.cluster.index.by_group if group.namespace == scene.pod.namespace]
    for rule in obstacle.query.selector.requirements:
        known = {group.labels[rule.key] for group in groups if rule.key in group.labels}
        if rule.operator == "In" and rule.values and (meant := misspelt(rule.values[0], known)):
            summary = f"correct {rule} to {rule.key}={meant} in its pod affinity"
            edit = _respell(rule.key, rule.values[0], meant)
            yield Step("affinity", Harm.CORRECTION, summary, "none, if those pods were meant", edit)


def _respell(key: str, old: str, new: str) -> Edit:
    def edit(spec: Document) -> None:
        for selector in (child(term, "labelSelector") for term in _required(spec, "podAffinity")):
            if child(selector, "matchLabels").get(key) == old:
                selector["matchLabels"][key] = new
            for rule in children(selector, "matchExpressions"):
                if (rule.get("key"), rule.get("operator")) == (key, "In"):
                    rule["values"] = [new if value == old else value for value in rule["values"]]

    return edit
