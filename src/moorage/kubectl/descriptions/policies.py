"""Budgets, priority classes, quotas, limit ranges and the namespaces that hold them."""

from moorage.kubectl.descriptions import parts
from moorage.kubectl.descriptions.parts import Lines, indented, present, underlined
from moorage.kubectl.shown import UNSET, Shown, dig, plain, selector_text

_BUDGET_COUNTS = {
    "Allowed disruptions": "disruptionsAllowed",
    "Current": "currentHealthy",
    "Desired": "desiredHealthy",
    "Total": "expectedPods",
}
_LIMITS = {
    "Min": "min",
    "Max": "max",
    "Default Request": "defaultRequest",
    "Default Limit": "default",
    "Max Limit/Request Ratio": "maxLimitRequestRatio",
}


def budget(shown: Shown) -> Lines:
    yield from parts.name_and_namespace(shown)
    yield from present(shown.doc, ("Min available", "spec.minAvailable"), ("Max unavailable", "spec.maxUnavailable"))
    selector = shown.get("spec.selector", None)
    yield f"Selector:\t{UNSET if selector is None else selector_text(selector)}"
    yield "Status:"
    yield from (f"    {title}:\t{shown.get(f'status.{field}', 0)}" for title, field in _BUDGET_COUNTS.items())


def priority_class(shown: Shown) -> Lines:
    yield f"Name:\t{shown.obj.name}"
    yield f"Value:\t{shown.get('value', 0)}"
    yield f"GlobalDefault:\t{plain(shown.get('globalDefault', False))}"
    yield f"PreemptionPolicy:\t{shown.get('preemptionPolicy')}"
    yield f"Description:\t{shown.get('description')}"
    yield from parts.annotations(shown.obj.metadata.annotations)


def quota(shown: Shown) -> Lines:
    yield from parts.name_and_namespace(shown)
    yield from _quota_body(shown, "----")


def _quota_body(shown: Shown, rule: str) -> Lines:
    if scopes := shown.get("spec.scopes"):
        yield f"Scopes:\t{', '.join(sorted(scopes))}"
    yield from ("Resource\tUsed\tHard", f"--------\t{rule}\t{rule}")
    hard, used = shown.get("status.hard", {}), shown.get("status.used", {})
    yield from (f"{name}\t{used.get(name, 0)}\t{hard[name]}" for name in sorted(hard))


def limit_range(shown: Shown) -> Lines:
    yield from parts.name_and_namespace(shown)
    yield from _limits([shown])


def _limits(ranges: list[Shown]) -> Lines:
    yield from underlined("Type", "Resource", *_LIMITS)
    for item in (item for shown in ranges for item in shown.get("spec.limits", [])):
        columns = [dig(item, field, {}) for field in _LIMITS.values()]
        for name in sorted(set().union(*columns)):
            yield "\t".join((dig(item, "type"), name, *(str(column.get(name, "-")) for column in columns)))


def namespace(shown: Shown) -> Lines:
    def held(kind: str) -> list[Shown]:
        found = shown.simulation.cluster.in_namespace(kind, shown.obj.name)
        return [Shown(obj, shown.simulation) for obj in sorted(found, key=lambda obj: obj.name)]

    yield f"Name:\t{shown.obj.name}"
    yield from parts.labels_and_annotations(shown)
    yield f"Status:\t{shown.get('status.phase', 'Active')}"
    quotas, ranges = held("ResourceQuota"), held("LimitRange")
    yield from ("", "Resource Quotas" if quotas else "No resource quota.")
    for each in quotas:
        yield from indented((f"Name:\t{each.obj.name}", *_quota_body(each, "---")))
    yield from ("", "Resource Limits" if ranges else "No LimitRange resource.")
    if ranges:
        yield from (f" {line}" for line in _limits(ranges))
