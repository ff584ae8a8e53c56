"""Bounded caches."""

from collections.abc import Hashable
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Cache(dict[K, V]):
    """Drops its older half when full, so a hit costs no more than a dict lookup."""

    __slots__ = ("limit",)

    def __init__(self, limit: int) -> None:
        self.limit = limit

    def put(self, key: K, value: V) -> V:
        if len(self) >= self.limit:
            for old in list(self)[: self.limit // 2]:
                self.evict(old)
        self[key] = value
        return value

    def evict(self, key: K) -> None:
        del self[key]
