"""What keeps a pod off each node, and the one sentence that sums it up."""

from moorage.api.pod import Pod
from moorage.scheduler.attempt import Attempt
from moorage.simulate.simulation import Simulation


def cause_of(simulation: Simulation, pod: Pod, attempt: Attempt) -> str:
    """Say in one sentence why a pod without a node has none, in the cluster as it is now."""
    return attempt.message or f"It fits on {attempt.node}."
