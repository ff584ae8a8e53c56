import numpy as np

from moorage.api.pod import Pod
from moorage.api.requests import Demand
from moorage.cluster.arrays import Mask, Rows, Vector
from moorage.cluster.cache import Cache
from moorage.cluster.resources import Patched
from moorage.scheduler.plugin import MAX_SCORE, Plugin, PluginArgs
from moorage.scheduler.plugins.node_resources_fit import ResourceWeight, scored_resources

Wanted = tuple[tuple[str, float], ...]


class BalancedAllocationArgs(PluginArgs, frozen=True):
    resources: tuple[ResourceWeight, ...] = ()

    def __post_init__(self) -> None:
        if len({resource.name for resource in self.resources}) < len(self.resources):
            raise ValueError("a resource is listed twice")
        if any(resource.weight > 1 for resource in self.resources):
            raise ValueError("each weight must be 1")


class NodeResourcesBalancedAllocation(Plugin):
    """Prefers nodes whose resources would be equally full."""

    Args = BalancedAllocationArgs

    def setup(self) -> None:
        self._wanted: Cache[Demand, Wanted] = Cache(1024)
        self._scores = Patched(self.nodes.resources, self._balance)

    def pre_score(self, pod: Pod, feasible: Mask) -> Wanted | None:
        wanted = self._wanted.get(pod.held)
        if wanted is None:
            resources = scored_resources(self.args.resources, pod.held.requests)
            wanted = tuple((resource, float(amount)) for resource, _, amount in resources)
            wanted = self._wanted.put(pod.held, wanted if any(amount for _, amount in wanted) else ())
        return wanted or None

    def score(self, state: Wanted, feasible: Mask) -> Vector:
        return self._scores[state]

    def _balance(self, wanted: Wanted, rows: Rows) -> Vector:
        fractions = []
        lacking = None  # for each row, a bit for each resource that the node does not have
        for index, (resource, amount) in enumerate(wanted):
            column = self.nodes.resources.column(resource)
            allocatable = column.allocatable[rows]
            if np.count_nonzero(allocatable) < len(allocatable):
                lacking = (0 if lacking is None else lacking) + (allocatable == 0) * (1 << index)
                allocatable = np.maximum(allocatable, 1.0)
            fraction = column.requested[rows] + amount
            fraction /= allocatable
            fractions.append(np.minimum(fraction, 1.0, out=fraction))
        deviation = _deviation(fractions, len(fractions[0]))
        for pattern in () if lacking is None else np.flatnonzero(np.bincount(lacking)[1:]) + 1:
            alike = np.flatnonzero(lacking == pattern)
            kept = [fraction[alike] for index, fraction in enumerate(fractions) if not pattern >> index & 1]
            deviation[alike] = _deviation(kept, len(alike))
        score = 1.0 - deviation
        score *= float(MAX_SCORE)
        return np.floor(score, out=score)


def _deviation(fractions: list[Vector], length: int) -> Vector:
    # The operations and their order are kube-scheduler's, since the last bit can change the score.
    if len(fractions) < 2:
        return np.zeros(length)
    if len(fractions) == 2:
        half = fractions[0] - fractions[1]
        half *= 0.5
        return np.abs(half, out=half)
    mean = sum(fractions, np.zeros(length)) / len(fractions)
    return np.sqrt(sum(((f - mean) * (f - mean) for f in fractions), np.zeros(length)) / len(fractions))
