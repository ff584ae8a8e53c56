"""Array arithmetic that several plugins share."""

from collections.abc import Callable, Sequence

import numpy as np

from moorage.api.pod import Pod
from moorage.cluster.arrays import Array, Indices, Mask, Vector


def as_codes(refused: Mask) -> Array:
    """Return code 1 where the mask is True."""
    return refused.view(np.uint8)


def codes_or_skip(refused: Mask) -> Array | None:
    return as_codes(refused) if refused.any() else None


def first_failure(earlier: Array | None, later: Array) -> Array:
    # Arithmetic, because np.where is several times slower on an irregular mask.
    return later if earlier is None else earlier + later * as_codes(earlier == 0)


def tally(
    earlier: Vector | None, size: int, pods: Sequence[Pod], rows: Indices, sign: int, count: Callable[[Pod], int]
) -> Vector:
    """Return a what-if change for each of `size` rows: the earlier one, plus `sign * count(pod)` on each pod's row."""
    change = np.bincount(rows, [sign * count(pod) for pod in pods], size).astype(np.float64, copy=False)
    return change if earlier is None else change + earlier


def largest(values: Vector, mask: Mask) -> float:
    """Return the largest value under a mask that is not empty."""
    row = values.argmax()
    return float(values[row] if mask[row] else values[mask].max())


def smallest(values: Vector, mask: Mask) -> float:
    """Return the smallest value under a mask that is not empty."""
    row = values.argmin()
    return float(values[row] if mask[row] else values[mask].min())


def scaled(part: Vector, whole: Vector | float, scale: int) -> Vector:
    """Return floor(scale * part / whole). For whole numbers below 2**46 this is exactly the integer division."""
    result = part * float(scale)
    result /= whole
    return np.floor(result, out=result)
