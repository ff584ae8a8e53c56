"""Objects that own pods."""

from msgspec import Raw

from moorage.api.meta import EMPTY_JSON, Model, Object, ObjectMeta
from moorage.api.selectors import LabelSelector, Selector, compile_selector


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


class StatefulSetSpec(ReplicaSetSpec, frozen=True):
    service_name: str = ""


class StatefulSet(Workload, frozen=True):
    spec: StatefulSetSpec = StatefulSetSpec()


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
