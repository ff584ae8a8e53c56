import heapq
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from moorage.api.pod import Pod
from moorage.api.quantity import PODS
from moorage.api.text import counted
from moorage.cluster.arrays import Array, Mask
from moorage.rebalance.arguments import Count
from moorage.rebalance.evictor import eviction_rank
from moorage.rebalance.goal import Goal, cheaper
from moorage.rebalance.strategies.usage import (
    MEASURED,
    Measured,
    Reading,
    Requested,
    Thresholds,
    UtilizationArgs,
    check_thresholds,
)
from moorage.scheduler.plugin import PluginArgs


class MetricsUtilization(PluginArgs, frozen=True):
    source: Literal["", "KubernetesMetrics", "Prometheus"] = ""
    metrics_server: bool = False
    prometheus: dict[str, str] | None = None

    def __post_init__(self) -> None:
        if self.source == "Prometheus" or self.prometheus is not None:
            raise ValueError("moorage does not query Prometheus; use source: KubernetesMetrics, or judge by requests")


class EvictionLimits(PluginArgs, frozen=True):
    node: Count | None = None


class LowUtilizationArgs(UtilizationArgs, frozen=True):
    target_thresholds: Thresholds = {}
    use_deviation_thresholds: bool = False
    eviction_limits: EvictionLimits = EvictionLimits()
    metrics_utilization: MetricsUtilization = MetricsUtilization()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_thresholds(self.target_thresholds)
        if self.thresholds.keys() != self.target_thresholds.keys():
            raise ValueError("thresholds and targetThresholds configured different resources")
        for resource, value in self.thresholds.items():
            if value > self.target_thresholds[resource] and not self.use_deviation_thresholds:
                raise ValueError(f"thresholds' {resource} percentage is greater than targetThresholds'")
            if self.measured and resource not in (*MEASURED, PODS):
                raise ValueError(f"the metrics API does not measure {resource}")

    @property
    def measured(self) -> bool:
        return self.metrics_utilization.metrics_server or self.metrics_utilization.source == "KubernetesMetrics"


class LowNodeUtilization(Goal):
    """While some nodes are underused, the sum of the squares of the others' excess over the target must fall."""

    point, Args, measure = "balance", LowUtilizationArgs, "overused nodes"
    harm = "make the node overused"

    def setup(self) -> None:
        self._usage = (Measured if self.args.measured else Requested)(self.cluster, self.args.thresholds)
        self.node_limit = self.args.eviction_limits.node
        self._set_thresholds()

    def _set_thresholds(self) -> None:
        """Set the two thresholds, each with shape (resources, 1)."""
        args, seen = self.args, self._seen
        low, high = (
            np.array([[given[resource]] for resource in self._usage.resources])
            for given in (args.thresholds, args.target_thresholds)
        )
        if args.use_deviation_thresholds and seen.any():
            mean = self._usage.reading().percent[:, seen].mean(axis=1, keepdims=True).round(9)
            low, high = np.clip(mean - low, 0, 100), np.clip(mean + high, 0, 100)
        self._low, self._high = low, high

    @property
    def _seen(self) -> Mask:
        return self.scope.mask & self._usage.known

    def _classes(self) -> tuple[Mask, Mask]:
        """Return the underused nodes and the overused ones."""
        self._set_thresholds()
        percent, seen = self._usage.reading().percent, self._seen
        underused = (percent <= self._low).all(axis=0) & seen & ~self.nodes.unschedulable
        return underused, (percent > self._high).any(axis=0) & seen

    def count(self) -> int:
        return int(np.count_nonzero(self._classes()[1]))

    def idle_reason(self) -> str | None:
        underused, overused = (int(np.count_nonzero(mask)) for mask in self._classes())
        if not overused or underused > self.args.number_of_nodes:
            return None
        if not underused:
            return "no node is underused"
        return f"{counted(underused, 'underused node')}, and numberOfNodes is {self.args.number_of_nodes}"

    def nominate(self) -> Iterator[Sequence[Pod]]:
        """Take a pod from the fullest node each time, so that room that runs out has gone where it helps most."""
        underused, overused = self._classes()
        if np.count_nonzero(underused) <= self.args.number_of_nodes:
            return
        excess = self._usage.reading().percent - self._high
        heap = sorted((-excess[:, row].max(), self.nodes.node(row).name) for row in np.flatnonzero(overused).tolist())
        waiting: dict[str, Iterator[Pod]] = {}
        while heap and (underused & (excess < 0).all(axis=0)).any():
            name = heapq.heappop(heap)[1]
            row = self.nodes.row_of[name]
            if name not in waiting:
                waiting[name] = iter(self._movable(name, excess[:, row] > 0))
            pod = next((found for listed in waiting[name] if (found := self.scope.latest(listed))), None)
            if pod is not None:
                yield (pod,)
                excess = self._usage.reading().percent - self._high
                if (most := excess[:, row].max()) > 0:
                    heapq.heappush(heap, (-most, name))

    def _movable(self, node_name: str, over: Mask) -> list[Pod]:
        """Return the pods that use what the node has too much of. Large ones go first, so that fewer must go."""
        allocatable = self.nodes.resources.allocatable[self.nodes.row_of[node_name]]
        weights = over / np.array([allocatable.get(resource) or np.inf for resource in self._usage.resources])
        sizes = {
            pod: float(self._usage.of(pod) @ weights)
            for pod in self.cluster.pods_on(node_name)
            if pod.active and self.args.evictable_namespaces.admits(pod.namespace)
        }
        pods = [pod for pod, size in sizes.items() if size or not self._usage.knows(pod)]
        return sorted(pods, key=lambda pod: (eviction_rank(pod), -sizes[pod], pod.key))

    def obstacle(self, pod: Pod) -> str | None:
        return super().obstacle(pod) or (None if self._usage.knows(pod) else "its usage has not been measured")

    def _with_and_without(self, pod: Pod, replacement: Pod) -> tuple[Reading, Array, Array]:
        """Return the reading, and by how many points each node is over the target with the replacement and without."""
        reading = self._usage.reading(without=pod)
        used = reading.used + self._usage.of(pod, replacement)[:, None]
        return reading, Reading(used, reading.allocatable).percent - self._high, reading.percent - self._high

    def helped(self, pod: Pod, replacement: Pod, source: int) -> Mask:
        reading, after, before = self._with_and_without(pod, replacement)
        cost = (np.maximum(after, 0) ** 2 - np.maximum(before, 0) ** 2).sum(axis=0)
        # Only an underused node may be pushed over the target: trading one busy node for another is not worth a pod.
        has_room = (after <= 0).all(axis=0) | (before <= self._low - self._high).all(axis=0)
        helped: Mask = cheaper(cost, source) & has_room & self._usage.known
        if self.args.use_deviation_thresholds:
            # The mean shifts as pods move between unlike nodes. This measure does not, so no pod can swing to and fro.
            totals = np.where(np.isinf(reading.allocatable), 0, reading.allocatable).sum(axis=1, keepdims=True)
            shares = self._usage.of(pod, replacement)[:, None] / np.maximum(totals, 1)
            helped &= cheaper(((after + before) * shares).sum(axis=0), source)
        return helped

    def harmed(self, pod: Pod, replacement: Pod, source: int) -> Mask | None:
        """Other plugins may move pods among busy nodes, but may not add to the number of overused ones."""
        _, after, before = self._with_and_without(pod, replacement)
        tips_over: Mask = (after > 0).any(axis=0) & (before <= 0).all(axis=0) & self._seen
        return None if tips_over[source] else tips_over

    def moved(self, pod: Pod, replacement: Pod | None) -> None:
        self._usage.moved(pod, replacement)
