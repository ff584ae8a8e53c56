"""A small multimap."""

from collections.abc import Hashable
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)


class Index(dict[K, dict[V, None]]):
    """Maps a key to an ordered set of values, and forgets a key that has none."""

    __slots__ = ()

    def add(self, key: K, value: V) -> None:
        values = self.get(key)
        if values is None:
            self[key] = {value: None}
        else:
            values[value] = None

    def discard(self, key: K, value: V) -> None:
        values = self.get(key)
        if values is not None:
            values.pop(value, None)
            if not values:
                del self[key]
