from typing import Literal

from moorage.api.pod import Pod
from moorage.rebalance.arguments import SelectingArgs
from moorage.rebalance.strategies.cleaning import CleanUp, container_statuses, reasons


class RestartsArgs(SelectingArgs, frozen=True):
    pod_restart_threshold: int = 0
    including_init_containers: bool = False
    states: tuple[Literal["Running", "CrashLoopBackOff"], ...] = ()

    def __post_init__(self) -> None:
        if self.pod_restart_threshold < 1:
            raise ValueError("invalid PodsHavingTooManyRestarts threshold")


class RemovePodsHavingTooManyRestarts(CleanUp):
    Args, measure = RestartsArgs, "pods with too many restarts"

    def rank(self, pod: Pod) -> int:
        return -self._restarts(pod)

    def _restarts(self, pod: Pod) -> int:
        return sum(status.restart_count for status in container_statuses(pod, init=self.args.including_init_containers))

    def wants(self, pod: Pod) -> bool:
        if self._restarts(pod) < self.args.pod_restart_threshold:
            return False
        states = [pod.status.phase, *reasons(container_statuses(pod, init=self.args.including_init_containers))]
        return not self.args.states or any(state in self.args.states for state in states)
