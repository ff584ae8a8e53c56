from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from moorage.api.pod import HostPort, Pod
from moorage.cluster.arrays import Array, Indices, Rows, Vector
from moorage.scheduler.plugin import Event, Plugin, Refusal
from moorage.scheduler.vectors import as_codes, tally


class State(NamedTuple):
    ports: tuple[HostPort, ...]
    clashes: Vector  # (rows,)


class NodePorts(Plugin):
    """Keeps a pod off nodes where one of its host ports is taken."""

    wakes_on = Event.NODE
    node_local = True

    def pre_filter(self, pod: Pod) -> State | None:
        ports = pod.spec.host_ports
        if not ports:
            return None
        clashes = np.zeros(self.nodes.size)
        for port in ports:
            for used, counts in self.cluster.index.ports.like(port).items():
                if port.clashes(used):
                    clashes += self.cluster.dense.per_node(counts)
        return State(ports, clashes)

    def adjust(self, state: State, pods: Sequence[Pod], rows: Indices, sign: int) -> State:
        def clashes(other: Pod) -> int:
            return sum(port.clashes(used) for used in other.spec.host_ports for port in state.ports)

        return State(state.ports, tally(state.clashes, self.nodes.size, pods, rows, sign, clashes))

    def filter(self, state: State, rows: Rows) -> Array:
        return as_codes(state.clashes[rows] > 0)

    def refusal(self, state: State, code: int) -> Refusal:
        return Refusal(("node(s) didn't have free ports for the requested pod ports",), resolvable=True)
