"""Steps against a lack of resources and against host ports that are taken."""

from collections.abc import Iterator, Sequence

import numpy as np

from moorage.advise.causes.obstacle import Scene
from moorage.advise.causes.requests import init_peak
from moorage.advise.causes.room import PortTaken, Shortage, port_name
from moorage.advise.fixes.commands import pending_replicas
from moorage.advise.fixes.others import edit_others
from moorage.advise.fixes.step import Edit, Harm, Step
from moorage.api.canonical import children, ensure
from moorage.api.meta import Document
from moorage.api.pod import Pod, PodSpec
from moorage.api.pod_defaults import all_containers
from moorage.api.quantity import CPU, MEMORY, PODS, amounts, format_amount, is_bytes, is_extended, rounded
from moorage.api.text import listed

_WHOLE_POD = ""  # stands for spec.resources among the names of containers
_LEAST_KEPT_FOR_ALL = 0.25  # of a request; if all replicas need a deeper cut, aim at placing one
_RISKS = {CPU: "it gets less cpu when the node is busy", MEMORY: "it is evicted sooner if it uses more"}

Requests = dict[str, dict[str, int]]  # by resource, then by container


def _round_down(resource: str, amount: float) -> int:
    unit = 10 if resource == CPU else 2**20 if is_bytes(resource) else 1
    unit *= 10 if resource == CPU and amount >= 1000 else 64 if is_bytes(resource) and amount >= 2**30 else 1
    return int(amount // unit * unit)


def _shares(spec: PodSpec, resource: str, total: int) -> dict[str, int]:
    """Return lower requests, for as few containers as will do, with which the pod's comes to `total` at most."""
    budget = total - amounts(spec.overhead).get(resource, 0)
    asked = {c.name: amounts(c.resources.requests).get(resource, 0) for c in (*spec.containers, *spec.init_containers)}
    running = {container.name: asked[container.name] for container in spec.long_running}
    shares = {_WHOLE_POD: _round_down(resource, budget)} if resource in spec.resources.requests else {}
    budget = shares.get(_WHOLE_POD, budget)
    if (excess := sum(running.values()) - budget) > 0:
        largest = max(running, key=running.__getitem__)
        if excess <= running[largest] / 2:
            shares[largest] = _round_down(resource, running[largest] - excess)
        else:
            factor = budget / max(sum(running.values()), 1)
            shares |= {name: _round_down(resource, amount * factor) for name, amount in running.items() if amount}
    for container in spec.init_containers:
        if container.is_sidecar:
            budget -= shares.get(container.name, asked[container.name])
        elif asked[container.name] > budget:
            shares[container.name] = _round_down(resource, budget)
    return shares


def _set_requests(requests: Requests) -> Edit:
    def edit(spec: Document) -> None:
        holders = {_WHOLE_POD: spec} | {container.get("name"): container for container in all_containers(spec)}
        for resource, shares in requests.items():
            for name in shares.keys() & holders.keys():
                for part in ("requests", "limits") if is_extended(resource) else ("requests",):
                    ensure(ensure(holders[name], "resources"), part)[resource] = format_amount(resource, shares[name])

    return edit


def _running_twins(scene: Scene) -> dict[Pod, int]:
    """Return the rows of the replicas that ask for the same, and so would shrink with the pod."""
    pod, owner = scene.pod, scene.simulation.owner_of(scene.pod)
    replicas = scene.simulation.pods_of(owner) if owner and owner.kind in ("Deployment", "StatefulSet") else []
    rows = ((other, scene.cluster.index.row_of(other)) for other in replicas if other.held == pod.spec.demand)
    return {other: row for other, row in rows if row is not None and other.active}


def _amount_for_all(obstacle: Shortage, row: int, twins: dict[Pod, int]) -> int:
    """Return the largest request with which there is room for every replica, and for one more on this node."""
    scene = obstacle.scene
    held = np.bincount(np.array(list(twins.values()), dtype=np.intp), minlength=scene.nodes.size)
    usable = scene.nodes.present.copy()
    for other in scene.obstacles:
        if not isinstance(other, Shortage):
            usable &= ~other.mask
    usable[row] = True
    free = np.maximum(obstacle.free + held * float(obstacle.wanted), 0)
    replicas = len(pending_replicas(scene.simulation, scene.pod)) + held[usable].sum()
    low, high = 0, int(free[row] // (held[row] + 1))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if (free[usable] // middle).sum() >= replicas else (low, middle - 1)
    return low


def ask_less(obstacles: Sequence[Shortage], row: int) -> Iterator[Step]:
    scene = obstacles[0].scene
    yield from _shrink_init_containers(obstacles[0], row)
    spec, twins = scene.pod.spec, _running_twins(scene)
    totals = [_amount_for_all(obstacle, row, twins) for obstacle in obstacles]
    siblings = tuple(twin for twin, at in twins.items() if at == row)
    if any(total < _LEAST_KEPT_FOR_ALL * o.wanted for o, total in zip(obstacles, totals, strict=True)):
        totals, siblings = [int(obstacle.free[row]) for obstacle in obstacles], ()
    requests: Requests = {}
    parts, kept = [], 1.0
    for obstacle, total in zip(obstacles, totals, strict=True):
        resource = obstacle.resource
        shares = requests[resource] = _shares(spec, resource, total)
        # Huge pages come in whole pages, and a pod that asks for them or for a device cannot do with none.
        if resource == PODS or resource.startswith("hugepages-") or min(shares.values(), default=0) <= 0:
            return
        if len(spec.containers) + len(spec.init_containers) == 1 or _WHOLE_POD in shares:
            parts.append(f"its {resource} request to {format_amount(resource, next(iter(shares.values())))}")
        else:
            each = [f"{name} to {format_amount(resource, amount)}" for name, amount in shares.items()]
            parts.append(f"the {resource} request of {listed(each, 9)}")
        kept = min(kept, total / obstacle.wanted)
    cost = listed([_RISKS.get(resource, f"it must do with less {resource}") for resource in requests])
    if spec.qos_class == "Guaranteed" and requests.keys() & _RISKS.keys():
        cost += "; it is no longer Guaranteed"
    harm = round(Harm.SLIGHT + (Harm.GRAVE - Harm.SLIGHT) * (1 - kept))
    yield Step("request", harm, f"lower {listed(parts, 9)}", cost, _set_requests(requests), siblings)


def _shrink_init_containers(obstacle: Shortage, row: int) -> Iterator[Step]:
    """A running pod may hold far more than it uses, for an init container that is long finished."""
    scene, resource = obstacle.scene, obstacle.resource
    for pod in scene.residents(row) if resource in _RISKS else ():
        most = pod.held.get(resource) - (obstacle.wanted - int(obstacle.free[row]))
        if (peak := init_peak(pod.spec, resource)) and peak.running <= most:
            shares = _shares(pod.spec, resource, most)
            if shares.get(peak.container, 0) > 0:
                amount = rounded(resource, shares[peak.container])
                summary = f"lower the {resource} request of init container {peak.container} in {pod.name} to {amount}"
                cost, edit = f"that step is promised less {resource}", _set_requests({resource: shares})
                yield from edit_others(scene, [pod], Step("their request", Harm.SOME + 5, summary, cost, edit))
                return


def give_up_ports(obstacles: Sequence[PortTaken], row: int) -> Iterator[Step]:
    pod = obstacles[0].scene.pod
    taken = list(obstacles[0].clashes(row)) or list(pod.spec.host_ports)
    numbers = {(port.protocol, port.port) for port in taken}

    def edit(spec: Document) -> None:
        whole_network = spec.pop("hostNetwork", None)
        for port in (port for container in all_containers(spec) for port in children(container, "ports")):
            if whole_network or (port.get("protocol") or "TCP", port.get("hostPort")) in numbers:
                port.update(hostPort=None, hostIP=None)

    what = "turn hostNetwork off" if pod.spec.host_network else f"drop its hostPort {listed([*map(port_name, taken)])}"
    yield Step("port", Harm.RISKY - 5, what, "it is no longer reached at the node's address; use a Service", edit)
