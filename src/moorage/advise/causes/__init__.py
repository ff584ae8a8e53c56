"""What keeps a pod off each node, and the one sentence that sums it up."""

from moorage.advise.causes.diagnosis import Diagnosis
from moorage.advise.causes.obstacle import sentence
from moorage.advise.causes.placement import victim_names
from moorage.api.pod import Pod
from moorage.api.text import listed
from moorage.scheduler.attempt import NO_NODES, Attempt
from moorage.scheduler.plugin import PluginError
from moorage.simulate.simulation import Simulation


def doubt_about(simulation: Simulation, pod: Pod, attempt: Attempt) -> str | None:
    """Say why the attempt may not be what Kubernetes would decide."""
    return attempt.unknown or attempt.error or simulation.gaps.about(pod)


def diagnose(simulation: Simulation, pod: Pod, attempt: Attempt) -> Diagnosis | None:
    """Return the diagnosis of a pod that the filters refused everywhere, and still do."""
    if attempt.tally is None or not simulation.cluster.nodes.row_of:
        return None
    try:
        diagnosis = Diagnosis(simulation, pod)
    except PluginError:
        return None
    return None if diagnosis.feasible.any() else diagnosis


def cause_of(simulation: Simulation, pod: Pod, attempt: Attempt) -> str:
    """Say in one sentence why a pod without a node has none, in the cluster as it is now."""
    if doubt := doubt_about(simulation, pod, attempt):
        return sentence(doubt)
    if preemption := attempt.preemption:
        return f"It fits on {preemption.node} once preemption has removed {victim_names(pod, preemption.victims)}."
    if diagnosis := diagnose(simulation, pod, attempt):
        return diagnosis.cause()
    if gates := [gate.name for gate in pod.spec.scheduling_gates]:
        return f"The scheduler is not the problem: it does not try a pod that has a scheduling gate ({listed(gates)})."
    if attempt.refusal == NO_NODES:
        return "The cluster has no nodes."
    return sentence(attempt.message or f"it fits on {attempt.node}")
