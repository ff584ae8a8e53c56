"""Advice that was not tested: rules that are legal but surely wrong, and what else hangs on the pod."""

from collections.abc import Iterator

from moorage.advise.causes.neighbours import outgoing_pods
from moorage.advise.causes.obstacle import domain_noun
from moorage.advise.lint import lint_pod
from moorage.api.pod import Pod
from moorage.api.selectors import compile_selector
from moorage.api.templates import HASH_LABEL
from moorage.api.text import listed
from moorage.simulate.simulation import Simulation


def advice_for(simulation: Simulation, pod: Pod, *, placed: bool) -> list[str]:
    mistakes = []
    for found in lint_pod(simulation, pod):
        text = f"{found.message}; {found.hint}" if found.hint else found.message
        mistakes.append(f"{found.file}:{found.line}: {text}" if found.file and found.line else text)
    return [*mistakes, *_skewed_by_old_pods(simulation, pod), *_held_drains(simulation, pod, placed)]


def _skewed_by_old_pods(simulation: Simulation, pod: Pod) -> Iterator[str]:
    for constraint in pod.spec.topology_spread_constraints if HASH_LABEL in pod.labels else ():
        counted = simulation.cluster.select_pods(pod.namespace, compile_selector(constraint.label_selector))
        if old := sorted(other.name for other in outgoing_pods(counted, pod) if other.active):
            yield (
                f"Its {domain_noun(constraint.topology_key)} spread also counts the outgoing pods {listed(old)}, "
                f"so the new ones may end up skewed; add matchLabelKeys: [{HASH_LABEL}]."
            )


def _held_drains(simulation: Simulation, pod: Pod, placed: bool) -> Iterator[str]:
    cluster, nodes = simulation.cluster, simulation.cluster.nodes
    for budget in sorted(cluster.budgets.matching(pod.group), key=lambda budget: budget.name):
        if pod.ready or budget.status is None or budget.status.disruptions_allowed:
            continue
        guarded = cluster.select_pods(pod.namespace, compile_selector(budget.spec.selector))
        homes = {other.node_name for other in guarded if other.key != pod.key and other.active and other.ready}
        homes &= nodes.row_of.keys()
        if placed:  # then only a drain that is under way is worth a word
            homes = {name for name in homes if nodes.unschedulable[nodes.row_of[name]]}
        if homes:
            spec = budget.spec
            rule = (
                f"maxUnavailable {spec.max_unavailable}"
                if spec.min_available is None
                else f"minAvailable {spec.min_available}"
            )
            yield (
                f"PodDisruptionBudget {budget.name} ({rule}) allows no eviction, "
                f"so without this pod a drain of {listed(sorted(homes))} never ends."
            )
