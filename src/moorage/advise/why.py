"""Why a pod is where it is, or why it is Pending."""

from typing import Any

from moorage.advise.decisions import pending_pods
from moorage.advise.report import Notice, Outcome, Record, notices
from moorage.api.pod import Pod
from moorage.scheduler.explain import NodeVerdict, explain
from moorage.simulate.simulation import Simulation


class PodAnswer(Record, frozen=True):
    namespace: str
    name: str
    node: str | None
    message: str | None
    nominated_node: str | None
    victims: list[str]
    nodes: list[NodeVerdict]
    unknown: str | None = None
    fixes: list[Any] = []
    advice: list[str] = []


class Why(Record, frozen=True):
    pods: list[PodAnswer]
    warnings: list[Notice]

    @property
    def outcome(self) -> Outcome:
        pending = [pod for pod in self.pods if pod.node is None and not pod.unknown]
        return Outcome.of(problem=pending, doubt=any(pod.unknown for pod in self.pods))


def answer(simulation: Simulation, pod: Pod) -> PodAnswer:
    attempt = simulation.scheduler.judge(pod)
    preemption = attempt.preemption
    return PodAnswer(
        pod.namespace,
        pod.name,
        attempt.node,
        attempt.message,
        preemption.node if preemption else None,
        [victim.key for victim in preemption.victims] if preemption else [],
        explain(simulation.scheduler, pod, attempt.feasible),
        attempt.unknown or attempt.error,
    )


def why_alone(simulation: Simulation) -> Why:
    return Why([answer(simulation, pod) for pod in pending_pods(simulation)], notices(simulation.warnings))
