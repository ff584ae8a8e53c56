"""Affinity, spreading, tolerations and taints."""

from collections.abc import Sequence
from functools import lru_cache

from moorage.api.affinity import (
    EFFECTS,
    NO_EXECUTE,
    PREFERRED,
    REQUIRED,
    Affinity,
    PodAffinityTerm,
    Taint,
    Toleration,
    TopologySpreadConstraint,
)
from moorage.api.meta import HOSTNAME, ZONE
from moorage.api.problems import FieldError, FieldPath
from moorage.api.selectors import NODE_NAME_FIELD, LabelSelector, NodeSelector, NodeSelectorTerm
from moorage.api.validation.errors import Errors, duplicate, forbidden, invalid, one_of, required
from moorage.api.validation.names import (
    SET_OPERATORS,
    dns_label_fault,
    key_errors,
    requirement_errors,
    selector_errors,
    subdomain_fault,
    value_fault,
)

_TOPOLOGY_HINT = f"name a node label, such as {HOSTNAME} or {ZONE}"


def node_selector_errors(path: FieldPath, selector: NodeSelector) -> Errors:
    if not selector.node_selector_terms:
        yield required((*path, "nodeSelectorTerms"), "must have at least one node selector term")
    for index, term in enumerate(selector.node_selector_terms):
        yield from _node_term_errors((*path, "nodeSelectorTerms", index), term, preferred=False)


def _node_term_errors(path: FieldPath, term: NodeSelectorTerm, *, preferred: bool) -> Errors:
    for index, rule in enumerate(term.match_expressions):
        at = (*path, "matchExpressions", index)
        yield from requirement_errors(at, rule, (*SET_OPERATORS, "Gt", "Lt"), any_value=preferred)
    for index, rule in enumerate(term.match_fields):
        at = (*path, "matchFields", index)
        if rule.operator not in ("In", "NotIn"):
            yield invalid((*at, "operator"), rule.operator, "not a valid selector operator", "use In or NotIn")
        elif len(rule.values) != 1:
            detail = "must be only one value when `operator` is 'In' or 'NotIn' for node field selector"
            yield required((*at, "values"), detail, "write one term for each node")
        if rule.key != NODE_NAME_FIELD:
            hint = f"matchFields knows only {NODE_NAME_FIELD}; labels go in matchExpressions"
            yield invalid((*at, "key"), rule.key, "not a valid field selector key", hint)
            continue
        for position, value in enumerate(rule.values):
            if fault := subdomain_fault(value):
                yield invalid((*at, "values", position), value, fault)


def _weight_errors(path: FieldPath, weight: int) -> Errors:
    if not 1 <= weight <= 100:
        yield invalid((*path, "weight"), weight, "must be in the range 1-100")


@lru_cache(maxsize=1024)
def affinity_errors(path: FieldPath, affinity: Affinity) -> tuple[FieldError, ...]:
    errors: list[FieldError] = []
    at = (*path, "nodeAffinity")
    if affinity.node_affinity.required is not None:
        errors += node_selector_errors((*at, REQUIRED), affinity.node_affinity.required)
    for index, preferred in enumerate(affinity.node_affinity.preferred):
        errors += _weight_errors((*at, PREFERRED, index), preferred.weight)
        errors += _node_term_errors((*at, PREFERRED, index, "preference"), preferred.preference, preferred=True)
    for side, rules in (("podAffinity", affinity.pod_affinity), ("podAntiAffinity", affinity.pod_anti_affinity)):
        for index, term in enumerate(rules.required):
            errors += _pod_term_errors((*path, side, REQUIRED, index), term)
        for index, weighted in enumerate(rules.preferred):
            at = (*path, side, PREFERRED, index)
            errors += _weight_errors(at, weighted.weight)
            errors += _pod_term_errors((*at, "podAffinityTerm"), weighted.pod_affinity_term)
    return tuple(errors)


def _pod_term_errors(path: FieldPath, term: PodAffinityTerm) -> Errors:
    yield from selector_errors((*path, "labelSelector"), term.label_selector)
    yield from selector_errors((*path, "namespaceSelector"), term.namespace_selector)
    for name in term.namespaces:
        if fault := dns_label_fault(name):
            yield invalid((*path, "namespace"), name, fault)
    yield from _label_key_errors(path, term.label_selector, term.match_label_keys, term.mismatch_label_keys)
    if term.topology_key:
        yield from key_errors((*path, "topologyKey"), term.topology_key)
    else:
        yield required((*path, "topologyKey"), "can not be empty", _TOPOLOGY_HINT)


def _label_key_errors(
    path: FieldPath, selector: LabelSelector | None, match: Sequence[str], mismatch: Sequence[str] = ()
) -> Errors:
    for field, keys in (("matchLabelKeys", match), ("mismatchLabelKeys", mismatch)):
        if keys and selector is None:
            yield forbidden((*path, field), "must not be specified when labelSelector is not set")
            continue
        for index, key in enumerate(keys):
            yield from key_errors((*path, field, index), key)
    for index, key in enumerate(match):
        # Merging has added one requirement for the key, so a second one was written by hand.
        if selector and (key in selector.match_labels) + sum(r.key == key for r in selector.match_expressions) > 1:
            yield invalid((*path, index), key, "exists in both matchLabelKeys and labelSelector")
        if key in mismatch:
            yield invalid((*path, "matchLabelKeys", index), key, "exists in both matchLabelKeys and mismatchLabelKeys")


@lru_cache(maxsize=1024)
def spread_errors(path: FieldPath, constraints: tuple[TopologySpreadConstraint, ...]) -> tuple[FieldError, ...]:
    errors: list[FieldError] = []
    pairs = [f"{{{rule.topology_key}, {rule.when_unsatisfiable}}}" for rule in constraints]
    for index, rule in enumerate(constraints):
        errors += _constraint_errors((*path, index), rule)
        if pairs[index] in pairs[index + 1 :]:
            errors.append(duplicate((*path, index, "{topologyKey, whenUnsatisfiable}"), pairs[index]))
    return tuple(errors)


def _constraint_errors(path: FieldPath, rule: TopologySpreadConstraint) -> Errors:
    if rule.max_skew <= 0:
        yield invalid((*path, "maxSkew"), rule.max_skew, "must be greater than zero")
    if not rule.topology_key:
        yield required((*path, "topologyKey"), "can not be empty", _TOPOLOGY_HINT)
    yield from one_of((*path, "whenUnsatisfiable"), rule.when_unsatisfiable, ("DoNotSchedule", "ScheduleAnyway"))
    if rule.min_domains is not None:
        if rule.min_domains <= 0:
            yield invalid((*path, "minDomains"), rule.min_domains, "must be greater than zero")
        if rule.when_unsatisfiable != "DoNotSchedule":
            detail = f"can only use minDomains if whenUnsatisfiable=DoNotSchedule, not {rule.when_unsatisfiable}"
            yield invalid((*path, "minDomains"), rule.min_domains, detail)
    yield from one_of((*path, "nodeAffinityPolicy"), rule.node_affinity_policy, ("Honor", "Ignore"))
    yield from one_of((*path, "nodeTaintsPolicy"), rule.node_taints_policy, ("Honor", "Ignore"))
    yield from _label_key_errors(path, rule.label_selector, rule.match_label_keys)
    yield from selector_errors((*path, "labelSelector"), rule.label_selector)


@lru_cache(maxsize=1024)
def toleration_errors(path: FieldPath, tolerations: tuple[Toleration, ...]) -> tuple[FieldError, ...]:
    return tuple(error for index, rule in enumerate(tolerations) for error in _toleration_errors((*path, index), rule))


def _toleration_errors(path: FieldPath, rule: Toleration) -> Errors:
    operator = (*path, "operator")
    if rule.key:
        yield from key_errors((*path, "key"), rule.key)
    elif rule.operator != "Exists":
        detail = 'operator must be Exists when `key` is empty, which means "match all values and all keys"'
        yield invalid(operator, rule.operator, detail)
    if rule.toleration_seconds is not None and rule.effect != NO_EXECUTE:
        yield invalid((*path, "effect"), rule.effect, "effect must be 'NoExecute' when `tolerationSeconds` is set")
    if rule.operator == "Exists":
        if rule.value:
            hint = "remove the value, or use operator Equal"
            yield invalid(operator, rule.value, "value must be empty when `operator` is 'Exists'", hint)
    elif rule.operator not in ("", "Equal"):
        yield from one_of(operator, rule.operator, ("Equal", "Exists"))
    elif fault := value_fault(rule.value):
        yield invalid(operator, rule.value, fault)
    if rule.effect:
        yield from one_of((*path, "effect"), rule.effect, EFFECTS)


def taint_errors(path: FieldPath, taints: Sequence[Taint]) -> Errors:
    seen = set()
    for index, taint in enumerate(taints):
        at = (*path, index)
        yield from key_errors((*at, "key"), taint.key)
        if fault := value_fault(taint.value):
            yield invalid((*at, "value"), taint.value, fault)
        if taint.effect:
            yield from one_of((*at, "effect"), taint.effect, EFFECTS)
        else:
            yield required((*at, "effect"), hint=f"use one of {', '.join(EFFECTS)}")
        if (taint.key, taint.effect) in seen:
            yield duplicate(at, str(taint), "taints must be unique by key and effect pair")
        seen.add((taint.key, taint.effect))
