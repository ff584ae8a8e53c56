"""Inter-pod affinity terms, compiled for the namespace of the pod that carries them."""

from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from moorage.api.affinity import Affinity, PodAffinityTerm
from moorage.api.selectors import Selector, compile_selector


class Term(Struct, frozen=True, cache_hash=True):
    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None
    topology_key: str


class Rule(Struct, frozen=True, cache_hash=True):
    """A term and what it does: a required one has no weight, and anti-affinity has the sign -1."""

    term: Term
    sign: int
    weight: int | None = None


class PodTerms(NamedTuple):
    affinity: tuple[Term, ...]
    anti_affinity: tuple[Term, ...]
    preferred: tuple[tuple[Term, int], ...]  # each with its signed weight
    rules: tuple[Rule, ...]  # all of the above
    valid: bool


def _compile(term: PodAffinityTerm, namespace: str) -> Term:
    by_label = None if term.namespace_selector is None else term.namespace_selector.compiled
    names = term.namespaces or (() if by_label is not None else (namespace,))
    return Term(compile_selector(term.label_selector), frozenset(names), by_label, term.topology_key)


def _is_valid(term: PodAffinityTerm) -> bool:
    return all(selector is None or selector.valid for selector in (term.label_selector, term.namespace_selector))


@lru_cache(maxsize=8192)
def terms_of(affinity: Affinity, namespace: str) -> PodTerms:
    rules: list[Rule] = []
    valid = True
    for side, sign in ((affinity.pod_affinity, 1), (affinity.pod_anti_affinity, -1)):
        required: list[tuple[PodAffinityTerm, int | None]] = [(term, None) for term in side.required]
        for terms in (required, [(term.pod_affinity_term, term.weight) for term in side.preferred]):
            # On a running pod, one invalid term silences the whole list that holds it.
            if all(_is_valid(term) for term, _ in terms):
                rules += [Rule(_compile(term, namespace), sign, weight) for term, weight in terms]
            else:
                valid = False
    return PodTerms(
        tuple(rule.term for rule in rules if rule.weight is None and rule.sign > 0),
        tuple(rule.term for rule in rules if rule.weight is None and rule.sign < 0),
        tuple((rule.term, rule.sign * rule.weight) for rule in rules if rule.weight is not None),
        tuple(rules),
        valid,
    )
