"""Per-node counts of pods. The sparse form is the truth; dense views of it are cached and kept up to date."""

import numpy as np

from moorage.cluster.arrays import Vector
from moorage.cluster.cache import Cache
from moorage.cluster.nodes import NodeTable
from moorage.cluster.topology import Domains


class Counts:
    __slots__ = ("rows", "views")

    def __init__(self) -> None:
        self.rows: dict[int, int] = {}  # holds no zeros
        self.views: dict[Domains | None, Vector] = {}

    def add(self, row: int, delta: int) -> None:
        if total := self.rows.get(row, 0) + delta:
            self.rows[row] = total
        else:
            del self.rows[row]
        for domains, view in self.views.items():
            view[row if domains is None else domains.code_list[row]] += delta


class DenseViews(Cache[tuple[Counts, Domains | None], None]):
    """Views are shared, and change with the cluster: use them within one cycle."""

    __slots__ = ("_nodes",)

    def __init__(self, nodes: NodeTable) -> None:
        super().__init__(512)
        self._nodes = nodes

    def per_node(self, counts: Counts) -> Vector:
        """Return the counts with shape (rows,)."""
        view = counts.views.get(None)
        return self._build(counts, None) if view is None else view

    def per_domain(self, counts: Counts, domains: Domains) -> Vector:
        """Return the counts with shape (domains + 1,). The last slot sums the rows that are in no domain."""
        view = counts.views.get(domains)
        return self._build(counts, domains) if view is None else view

    def _build(self, counts: Counts, domains: Domains | None) -> Vector:
        view = np.zeros(self._nodes.size if domains is None else domains.size + 1)
        if counts.rows:
            rows = np.array(list(counts.rows), dtype=np.intp)
            np.add.at(
                view,
                rows if domains is None else domains.codes[rows],
                np.array(list(counts.rows.values()), dtype=np.float64),
            )
        self.put((counts, domains), None)
        counts.views[domains] = view
        return view

    def evict(self, key: tuple[Counts, Domains | None]) -> None:
        counts, domains = key
        del counts.views[domains], self[key]

    def evict_all(self) -> None:
        for key in list(self):
            self.evict(key)
