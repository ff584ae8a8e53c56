"""Objects that own pods, and those that steer them."""

from typing import Any

from msgspec import Raw

from moorage.api.meta import EMPTY_JSON, Condition, Model, Object, ObjectMeta
from moorage.api.selectors import LabelSelector, Selector, compile_selector

# Labels and annotations that differ between the pods of one owner.
REVISION_HASH = "controller-revision-hash"
POD_GENERATION = "pod-template-generation"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
POD_NAME = "statefulset.kubernetes.io/pod-name"
POD_INDEX = "apps.kubernetes.io/pod-index"

IntOrPercent = int | str


def scaled(value: IntOrPercent, total: int, *, round_up: bool) -> int:
    """Resolve a count, or a percentage of `total`. Anything else, which validation refuses, is 0."""
    if isinstance(value, int):
        return max(value, 0)
    digits = value.removesuffix("%")
    hundredths = int(digits) * total if digits.isdecimal() else 0
    return -(-hundredths // 100) if round_up else hundredths // 100


class PodTemplate(Model, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: Raw = EMPTY_JSON  # before pod defaulting and admission


class WorkloadSpec(Model, frozen=True):
    selector: LabelSelector | None = None
    template: PodTemplate = PodTemplate()
    min_ready_seconds: int = 0


class Workload(Object, frozen=True):
    spec: WorkloadSpec = WorkloadSpec()

    @property
    def selector(self) -> Selector:
        return compile_selector(self.spec.selector)


class ReplicaSetSpec(WorkloadSpec, frozen=True):
    replicas: int = 1


class ReplicaSet(Workload, frozen=True):
    spec: ReplicaSetSpec = ReplicaSetSpec()


class ReplicationControllerSpec(Model, frozen=True):
    selector: dict[str, str] = {}
    template: PodTemplate = PodTemplate()
    min_ready_seconds: int = 0
    replicas: int = 1


class ReplicationController(Object, frozen=True):
    spec: ReplicationControllerSpec = ReplicationControllerSpec()

    @property
    def selector(self) -> Selector:
        return Selector.of(self.spec.selector)


class RollingUpdate(Model, frozen=True):
    """The defaults differ by kind."""

    max_surge: IntOrPercent | None = None
    max_unavailable: IntOrPercent | None = None
    partition: int = 0


class Strategy(Model, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class DeploymentSpec(ReplicaSetSpec, frozen=True):
    strategy: Strategy = Strategy()
    paused: bool = False
    progress_deadline_seconds: int = 600
    revision_history_limit: int = 10

    @property
    def max_surge(self) -> int:
        return self._bounds[0]

    @property
    def max_unavailable(self) -> int:
        return self._bounds[1]

    @property
    def _bounds(self) -> tuple[int, int]:
        if self.strategy.type == "Recreate":
            return 0, 0
        given = self.strategy.rolling_update
        surge = scaled("25%" if given.max_surge is None else given.max_surge, self.replicas, round_up=True)
        down = scaled("25%" if given.max_unavailable is None else given.max_unavailable, self.replicas, round_up=False)
        return surge, min(down if surge or down else 1, self.replicas)


class Deployment(Workload, frozen=True):
    spec: DeploymentSpec = DeploymentSpec()


class Ordinals(Model, frozen=True):
    start: int = 0


class ClaimRetention(Model, frozen=True):
    when_deleted: str = "Retain"
    when_scaled: str = "Retain"


class ClaimTemplate(Model, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: dict[str, Any] = {}


class StatefulSetSpec(ReplicaSetSpec, frozen=True):
    service_name: str = ""
    pod_management_policy: str = "OrderedReady"
    ordinals: Ordinals = Ordinals()
    update_strategy: Strategy = Strategy()
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()
    persistent_volume_claim_retention_policy: ClaimRetention = ClaimRetention()
    revision_history_limit: int = 10


class StatefulSetStatus(Model, frozen=True):
    current_revision: str = ""
    update_revision: str = ""


class StatefulSet(Workload, frozen=True):
    spec: StatefulSetSpec = StatefulSetSpec()
    status: StatefulSetStatus = StatefulSetStatus()


class DaemonSetSpec(WorkloadSpec, frozen=True):
    update_strategy: Strategy = Strategy()
    revision_history_limit: int = 10


class DaemonSet(Workload, frozen=True):
    spec: DaemonSetSpec = DaemonSetSpec()


class RevisionData(Model, frozen=True):
    spec: WorkloadSpec = WorkloadSpec()


class ControllerRevision(Object, frozen=True):
    """One template that a StatefulSet or DaemonSet has had."""

    revision: int = 0
    data: RevisionData = RevisionData()


class ExitCodes(Model, frozen=True):
    container_name: str = ""
    operator: str = "In"
    values: tuple[int, ...] = ()


class FailureRule(Model, frozen=True):
    action: str = ""
    on_exit_codes: ExitCodes | None = None
    on_pod_conditions: tuple[Condition, ...] = ()


class PodFailurePolicy(Model, frozen=True):
    rules: tuple[FailureRule, ...] = ()


class JobSpec(WorkloadSpec, frozen=True):
    parallelism: int | None = None
    completions: int | None = None
    completion_mode: str = "NonIndexed"
    backoff_limit: int = 6
    suspend: bool = False
    active_deadline_seconds: int | None = None
    ttl_seconds_after_finished: int | None = None
    pod_failure_policy: PodFailurePolicy | None = None
    pod_replacement_policy: str = ""
    managed_by: str = ""


class JobStatus(Model, frozen=True):
    succeeded: int = 0
    failed: int = 0
    completed_indexes: str = ""
    start_time: str | None = None
    completion_time: str | None = None
    conditions: tuple[Condition, ...] = ()


class Job(Workload, frozen=True):
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()

    @property
    def outcome(self) -> Condition | None:
        """The Complete or Failed condition of a Job that is over."""
        ends = (c for c in self.status.conditions if c.type in ("Complete", "Failed") and c.status == "True")
        return next(ends, None)


class JobTemplate(Model, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: JobSpec = JobSpec()


class CronJobSpec(Model, frozen=True):
    schedule: str = ""
    time_zone: str = ""
    concurrency_policy: str = "Allow"
    suspend: bool = False
    starting_deadline_seconds: int | None = None
    successful_jobs_history_limit: int = 3
    failed_jobs_history_limit: int = 1
    job_template: JobTemplate = JobTemplate()

    @property
    def template(self) -> PodTemplate:
        return self.job_template.spec.template


class CronJobStatus(Model, frozen=True):
    last_schedule_time: str | None = None


class CronJob(Object, frozen=True):
    spec: CronJobSpec = CronJobSpec()
    status: CronJobStatus = CronJobStatus()


class ScaleTarget(Model, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""


class HorizontalPodAutoscalerSpec(Model, frozen=True):
    scale_target_ref: ScaleTarget = ScaleTarget()
    min_replicas: int = 1
    max_replicas: int = 1


class HorizontalPodAutoscaler(Object, frozen=True):
    spec: HorizontalPodAutoscalerSpec = HorizontalPodAutoscalerSpec()


Scalable = Deployment | ReplicaSet | ReplicationController | StatefulSet
PodOwner = ReplicaSet | ReplicationController | StatefulSet | DaemonSet | Job
AnyWorkload = PodOwner | Deployment | CronJob  # each has `spec.template`

ROLLABLE_KINDS = ("Deployment", "StatefulSet", "DaemonSet")
WORKLOAD_KINDS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "CronJob", "Job")
