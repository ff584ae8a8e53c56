"""A comparison as text."""

from moorage.advise.compare import Comparison, Contender
from moorage.api.quantity import rounded
from moorage.api.text import counted
from moorage.render.text import OUTCOME_STYLES, Cell, Page


def _verdict(contenders: list[Contender]) -> str:
    ranked = sorted(contenders, key=lambda c: (-c.placed, c.nodes_used))
    best, second = ranked[:2]
    result = f"{counted(best.placed, 'pod')} on {counted(best.nodes_used, 'node')}"
    if best.placed > second.placed:
        return f"{best.config} places the most: {result}."
    if best.nodes_used < second.nodes_used:
        return f"{best.config} needs the fewest nodes: {result}."
    return f"{best.config} and {second.config} both place {result}."


def compare_page(comparison: Comparison) -> Page:
    page, contenders = Page(), comparison.configs
    page.line((_verdict(contenders), OUTCOME_STYLES[comparison.outcome]))
    page.gap()
    rows: list[list[Cell]] = [
        ["placed", *(c.placed for c in contenders)],
        ["Pending", *(c.pending for c in contenders)],
    ]
    if any(c.unknown for c in contenders):
        rows.append(["cannot tell", *(c.unknown for c in contenders)])
    rows.append(["nodes used", *(f"{c.nodes_used:,} of {c.nodes:,}" for c in contenders)])
    resources = list(dict.fromkeys(resource for c in contenders for resource in c.utilization))
    rows += [[f"{r} requested on those", *(f"{c.utilization.get(r, 0):.0%}" for c in contenders)] for r in resources]
    rows += [[f"{r} stranded", *(rounded(r, c.stranded.get(r, 0)) for c in contenders)] for r in resources]
    if any(c.worst_zone_skew is not None for c in contenders):
        rows.append(["zone skew, worst", *(c.worst_zone_skew or 0 for c in contenders)])
        rows.append(["zone skew, mean", *(f"{c.mean_zone_skew or 0:.1f}" for c in contenders)])
    page.table(["", *(c.config for c in contenders)], rows)
    return page
