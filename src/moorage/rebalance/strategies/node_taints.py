from moorage.api.affinity import NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint, Toleration, tolerated
from moorage.api.pod import Pod
from moorage.cluster.arrays import Array, Mask
from moorage.rebalance.arguments import SelectingArgs
from moorage.rebalance.goal import Goal


class NodeTaintsArgs(SelectingArgs, frozen=True):
    include_prefer_no_schedule: bool = False
    included_taints: tuple[str, ...] | None = None
    excluded_taints: tuple[str, ...] = ()

    def minds(self, taint: Taint) -> bool:
        if taint.effect != NO_SCHEDULE and not (self.include_prefer_no_schedule and taint.effect == PREFER_NO_SCHEDULE):
            return False
        names = {taint.key, f"{taint.key}={taint.value}"}
        included = self.included_taints is None or not names.isdisjoint(self.included_taints)
        return included and names.isdisjoint(self.excluded_taints)


class RemovePodsViolatingNodeTaints(Goal):
    """No pod is on a node with a taint that it does not tolerate."""

    Args, measure = NodeTaintsArgs, "pods that do not tolerate their node"
    harm = "not tolerate a taint"

    def _tainted(self, tolerations: tuple[Toleration, ...]) -> Mask:
        taints = self.nodes.taints.items()
        return self.nodes.mask_of(
            row
            for taint, rows in taints
            if self.args.minds(taint) and not tolerated(taint, tolerations)
            for row in rows
        )

    def wants(self, pod: Pod) -> bool:
        row = self.nodes.row_of[pod.node_name]
        if pod.finished or not self.nodes.node(row).spec.taints:
            return False
        return bool(self.nodes.derived(self._tainted, pod.spec.tolerations)[row])

    def costs(self, pod: Pod) -> list[Array]:
        return [self.nodes.derived(self._tainted, pod.spec.tolerations)] if self.nodes.taints else []
