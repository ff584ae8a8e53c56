"""A pod's effective resource request."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from moorage.api.meta import Model
from moorage.api.quantity import CPU, MEMORY, ResourceList, is_tracked, milli, scheduler_amount

Amounts = tuple[tuple[str, int], ...]  # sorted by name, in the scheduler's units, without zeros
Milli = dict[str, int]

# What a container that names no request counts for in scoring.
_NON_ZERO_MILLI = {CPU: 100, MEMORY: 200 * 2**20 * 1000}


class Resources(Model, frozen=True):
    requests: ResourceList = {}
    limits: ResourceList = {}


class Demand(Struct, frozen=True, cache_hash=True):
    """The three ways in which the scheduler sums one pod."""

    requests: Amounts = ()  # what the pod needs of a node
    scoring: Amounts = ()  # what NodeResourcesFit scores an incoming pod with
    non_zero_cpu_milli: int = 0  # what a placed pod adds to its node's total for that score
    non_zero_memory: int = 0

    def get(self, resource: str) -> int:
        for name, amount in self.requests:
            if name == resource:
                return amount
        return 0


def to_milli(resources: ResourceList) -> Milli:
    return {name: milli(value) for name, value in resources.items()}


def aggregate(containers: Sequence[Milli], init_containers: Sequence[tuple[Milli, bool]]) -> Milli:
    """Sum containers as the kubelet runs them. Each init container comes with whether it is a sidecar."""
    total: Milli = {}
    peak: Milli = {}
    for wanted, sidecar in init_containers:
        for name, amount in wanted.items():
            if sidecar:
                total[name] = total.get(name, 0) + amount
            else:
                peak[name] = max(peak.get(name, 0), total.get(name, 0) + amount)
    for wanted in containers:
        for name, amount in wanted.items():
            total[name] = total.get(name, 0) + amount
    for name, amount in peak.items():
        total[name] = max(total.get(name, 0), amount)
    return total


_shared_demand = lru_cache(maxsize=4096)(Demand)  # the caches that it is a key of then need not compare


def demand(
    containers: Sequence[Milli], init_containers: Sequence[tuple[Milli, bool]], pod_level: Milli, overhead: Milli
) -> Demand:
    def summed(missing: Milli) -> Milli:
        return aggregate([missing | c for c in containers], [(missing | c, sidecar) for c, sidecar in init_containers])

    def finished(total: Milli) -> Amounts:
        if overhead:
            total = aggregate([total, overhead], ())
        return tuple(sorted([(r, scheduler_amount(r, a)) for r, a in total.items() if a and is_tracked(r)]))

    pod_level = {r: amount for r, amount in pod_level.items() if r in (CPU, MEMORY) or r.startswith("hugepages-")}
    real = aggregate(containers, init_containers) | pod_level
    requests = finished(real)
    if pod_level or init_containers or any(CPU not in c or MEMORY not in c for c in containers):
        scoring = non_zero = finished(summed(_NON_ZERO_MILLI))
    else:
        scoring = non_zero = requests
    if pod_level:
        absent = {r: amount for r, amount in _NON_ZERO_MILLI.items() if r not in real and r not in overhead}
        non_zero = finished(summed(absent) | pod_level)
    counted = dict(non_zero)
    return _shared_demand(requests, scoring, counted.get(CPU, 0), counted.get(MEMORY, 0))
