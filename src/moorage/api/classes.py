"""The objects that admission reads: classes, limits and quotas."""

from moorage.api.affinity import Toleration
from moorage.api.meta import Model, Object
from moorage.api.quantity import ResourceList

HIGHEST_USER_PRIORITY = 1_000_000_000
PREEMPT_LOWER_PRIORITY = "PreemptLowerPriority"
SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


class PriorityClass(Object, frozen=True):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = PREEMPT_LOWER_PRIORITY


class Overhead(Model, frozen=True):
    pod_fixed: ResourceList = {}


class RuntimeScheduling(Model, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object, frozen=True):
    handler: str = ""
    overhead: Overhead = Overhead()
    scheduling: RuntimeScheduling | None = None


class LimitRangeItem(Model, frozen=True):
    type: str = ""
    min: ResourceList = {}
    max: ResourceList = {}
    default: ResourceList = {}
    default_request: ResourceList = {}
    max_limit_request_ratio: ResourceList = {}


class LimitRangeSpec(Model, frozen=True):
    limits: tuple[LimitRangeItem, ...] = ()


class LimitRange(Object, frozen=True):
    spec: LimitRangeSpec = LimitRangeSpec()


class ScopeRequirement(Model, frozen=True):
    scope_name: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class ScopeSelector(Model, frozen=True):
    match_expressions: tuple[ScopeRequirement, ...] = ()


class ResourceQuotaSpec(Model, frozen=True):
    hard: ResourceList = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = ScopeSelector()


class ResourceQuotaStatus(Model, frozen=True):
    used: ResourceList = {}


class ResourceQuota(Object, frozen=True):
    spec: ResourceQuotaSpec = ResourceQuotaSpec()
    status: ResourceQuotaStatus = ResourceQuotaStatus()

    @property
    def scopes(self) -> tuple[ScopeRequirement, ...]:
        """Everything that an object must match to be counted."""
        plain = (ScopeRequirement(name, "Exists") for name in self.spec.scopes)
        return (*plain, *self.spec.scope_selector.match_expressions)
