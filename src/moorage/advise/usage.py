"""How full nodes are."""

from collections import Counter

from moorage.advise.report import Record
from moorage.api.quantity import CPU, MEMORY, PODS
from moorage.cluster.cluster import Cluster
from moorage.cluster.resources import NON_ZERO


class NodeUsage(Record, frozen=True):
    """CPU is in millicores, and everything else in whole units."""

    name: str
    zone: str | None
    allocatable: dict[str, int]
    requested: dict[str, int]

    def free(self, resource: str) -> int:
        return self.allocatable.get(resource, 0) - self.requested.get(resource, 0)

    def share(self, resource: str) -> float:
        return self.requested.get(resource, 0) / (self.allocatable.get(resource) or float("inf"))


def _real(amounts: dict[str, int]) -> dict[str, int]:
    return {name: amount for name, amount in sorted(amounts.items()) if amount and name not in NON_ZERO.values()}


def node_usage(cluster: Cluster) -> list[NodeUsage]:
    nodes, resources = cluster.nodes, cluster.nodes.resources
    return [
        NodeUsage(
            nodes.node(row).name,
            nodes.node(row).zone,
            _real(resources.allocatable[row]),
            _real(resources.requested[row]),
        )
        for row in nodes.rows_by_name.tolist()
    ]


def total_usage(nodes: list[NodeUsage]) -> NodeUsage:
    allocatable: Counter[str] = Counter()
    requested: Counter[str] = Counter()
    for node in nodes:
        allocatable.update(node.allocatable)
        requested.update(node.requested)
    return NodeUsage("all nodes", None, dict(allocatable), dict(requested))


def resources_in_use(total: NodeUsage) -> list[str]:
    """Return CPU, memory, pod slots and whatever else a pod has asked for."""
    return list(dict.fromkeys([CPU, MEMORY, PODS, *sorted(total.requested)]))
