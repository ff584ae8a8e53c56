"""What the plugins that clean up have in common."""

from collections.abc import Iterable
from typing import Any

from moorage.api.meta import parse_time
from moorage.api.pod import ContainerStatus, Pod
from moorage.rebalance.goal import Goal


class CleanUp(Goal):
    cleans_up = True

    def age_s(self, pod: Pod) -> float:
        created = pod.metadata.creation_timestamp
        return self.scope.now - parse_time(created) if created else 0.0


def container_statuses(pod: Pod, *, init: bool, ephemeral: bool = False) -> list[ContainerStatus]:
    status = pod.status
    return [
        *status.container_statuses,
        *(status.init_container_statuses if init else ()),
        *(status.ephemeral_container_statuses if ephemeral else ()),
    ]


def reasons(statuses: Iterable[ContainerStatus]) -> list[Any]:
    """Return why containers are now waiting or terminated."""
    return [status.state.get(state, {}).get("reason") for status in statuses for state in ("waiting", "terminated")]


def exited_with(statuses: Iterable[ContainerStatus], codes: tuple[int, ...]) -> bool:
    ended = (status.state["terminated"] for status in statuses if "terminated" in status.state)
    return any(state.get("exitCode", 0) in codes for state in ended)
