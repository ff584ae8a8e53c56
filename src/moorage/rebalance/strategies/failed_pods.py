from moorage.api.pod import Pod
from moorage.rebalance.arguments import Count, SelectingArgs
from moorage.rebalance.strategies.cleaning import CleanUp, container_statuses, exited_with, reasons


class FailedPodsArgs(SelectingArgs, frozen=True):
    min_pod_lifetime_seconds: Count = 3600
    exclude_owner_kinds: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    exit_codes: tuple[int, ...] = ()
    including_init_containers: bool = False


class RemoveFailedPods(CleanUp):
    Args, measure = FailedPodsArgs, "failed pods"

    def wants(self, pod: Pod) -> bool:
        args = self.args
        if pod.status.phase != "Failed" or self.age_s(pod) < args.min_pod_lifetime_seconds:
            return False
        if any(owner.kind in args.exclude_owner_kinds for owner in pod.metadata.owner_references):
            return False
        statuses = container_statuses(pod, init=args.including_init_containers)
        if args.reasons and not any(reason in args.reasons for reason in (pod.status.reason, *reasons(statuses))):
            return False
        return not args.exit_codes or exited_with(statuses, args.exit_codes)
