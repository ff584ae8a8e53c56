"""The READY, STATUS and RESTARTS of a pod, worked out as the API server does."""

from typing import Any

from moorage.api import codec
from moorage.api.meta import find_condition
from moorage.api.pod import ContainerStatus, Pod, PodStatus
from moorage.kubectl.shown import NONE, Shown, dig


def pod_cells(shown: Shown) -> tuple[str, ...]:
    pod = shown.obj
    assert isinstance(pod, Pod)
    status, total = pod.status, len(pod.spec.long_running)
    if not status.container_statuses and pod.node_name:
        # Most pods simply run, and the simulation writes their container statuses only on request.
        if status.phase == "Running" and pod.ready and not pod.terminating and not status.reason:
            return f"{total}/{total}", "Running", "0", shown.age
        status = codec.parse_status(codec.encode(shown.get("status", {})))
    ready, reason, counted = _summary(pod, status)
    if pod.terminating and status.reason == "NodeLost":
        reason = "Unknown"
    elif pod.terminating and not pod.finished:
        reason = "Terminating"
    restarts = sum(container.restart_count for container in counted)
    return f"{ready}/{total}", reason, f"{restarts}{_last_restart(shown) if restarts else ''}", shown.age


def wide_pod_cells(shown: Shown) -> tuple[str, ...]:
    true = {dig(c, "type") for c in shown.get("status.conditions", []) if dig(c, "status") == "True"}
    gates = [dig(gate, "conditionType") in true for gate in shown.get("spec.readinessGates", [])]
    places = (shown.get(path) or NONE for path in ("status.podIP", "spec.nodeName", "status.nominatedNodeName"))
    return *places, f"{sum(gates)}/{len(gates)}" if gates else NONE


def _holds(status: PodStatus, kind: str) -> bool:
    condition = find_condition(status.conditions, kind)
    return condition is not None and condition.status == "True"


def _exit_text(terminated: dict[str, Any]) -> str:
    by_signal = f"Signal:{terminated['signal']}" if terminated.get("signal") else ""
    return terminated.get("reason") or by_signal or f"ExitCode:{terminated.get('exitCode', 0)}"


def _summary(pod: Pod, status: PodStatus) -> tuple[int, str, list[ContainerStatus]]:
    """Return how many containers are ready, the STATUS, and the containers whose restarts count."""
    scheduled = find_condition(status.conditions, "PodScheduled")
    reason = "SchedulingGated" if scheduled and scheduled.reason == "SchedulingGated" else status.reason or status.phase
    names = {container.name for container in pod.spec.init_containers if container.is_sidecar}
    ready, seen = 0, []
    for index, container in enumerate(status.init_container_statuses):
        seen.append(container)
        ended, waiting = container.state.get("terminated"), dig(container.state, "waiting.reason")
        if ended is not None and not ended.get("exitCode"):
            continue
        if container.name in names and (container.ready or "running" in container.state):
            ready += container.ready
            continue
        progress = f"{index}/{len(pod.spec.init_containers)}"
        cause = _exit_text(ended) if ended else "" if waiting == "PodInitializing" else waiting
        reason = f"Init:{cause or progress}"
        if not _holds(status, "Initialized"):
            return ready, reason, seen
        break
    running, reason = _containers(status, reason)
    return ready + running, reason, [*(c for c in seen if c.name in names), *status.container_statuses]


def _containers(status: PodStatus, reason: str) -> tuple[int, str]:
    running, failure = 0, ""
    for container in reversed(status.container_statuses):
        if waiting := dig(container.state, "waiting.reason"):
            reason = waiting
        elif (ended := container.state.get("terminated")) is not None:
            reason = _exit_text(ended)
            failure = reason if ended.get("exitCode") else failure
        elif container.ready and "running" in container.state:
            running += 1
    if reason == "Completed":
        reason = "Running" if running and _holds(status, "Ready") else failure or ("NotReady" if running else reason)
    return running, reason


def _last_restart(shown: Shown) -> str:
    containers = (*shown.get("status.initContainerStatuses", []), *shown.get("status.containerStatuses", []))
    last = max((dig(container, "lastState.terminated.finishedAt") for container in containers), default="")
    return f" ({shown.since(last)} ago)" if last else ""
