"""Why a pod is where it is, or why it is Pending."""

from moorage.advise.causes import cause_of
from moorage.advise.decisions import pending_pods
from moorage.advise.report import Progress, no_progress, notices
from moorage.advise.why_answer import Group, PodAnswer, State, Why
from moorage.api.pod import Pod
from moorage.scheduler.explain import explain
from moorage.simulate.simulation import Simulation


def _answer(simulation: Simulation, pod: Pod) -> PodAnswer:
    attempt = simulation.scheduler.judge(pod)
    preemption, unknown = attempt.preemption, attempt.unknown or attempt.error
    state: State = "unknown" if unknown else "placed" if attempt.node else "preempting" if preemption else "pending"
    return PodAnswer(
        pod.namespace,
        pod.name,
        attempt.node,
        attempt.message,
        preemption.node if preemption else None,
        [victim.key for victim in preemption.victims] if preemption else [],
        explain(simulation.scheduler, pod, attempt.feasible),
        state,
        cause_of(simulation, pod, attempt),
        unknown=unknown,
    )


def why(
    simulation: Simulation,
    pod: str | None = None,
    *,
    namespace: str = "default",
    alone: bool = False,
    fixes: bool = True,
    progress: Progress = no_progress,
) -> Why:
    """Explain one pod or workload, or with none named every Pending pod."""
    if not alone:
        simulation.run_to_rest()
    answers = [_answer(simulation, found) for found in pending_pods(simulation) if pod in (None, found.name)]
    groups = [Group(answer.cause, [answer.key], [], 1) for answer in answers if answer.node is None]
    return Why(answers, groups, notices(simulation.warnings))
