"""Quantities against exact fractions, and against noise."""

import math
import random
from fractions import Fraction

from moorage.api.quantity import QuantityError, format_amount, format_milli, milli, nano, rounded, scheduler_amount

FACTORS = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
    **{f"{e}{power}": Fraction(10) ** power for e in "eE" for power in (-12, -3, 0, 2, 25)},
}


def test_a_quantity_is_its_number_times_its_suffix_rounded_up_and_capped():
    rng = random.Random(1)
    for _ in range(2000):
        number = f"{rng.randrange(10 ** rng.randint(1, 12))}.{rng.randrange(10**6):06}"[: rng.randint(1, 19)]
        suffix = rng.choice(list(FACTORS))
        expected = math.ceil(min(Fraction(number) * FACTORS[suffix], 2**63 - 1) * 10**9)
        assert (nano(number + suffix), nano(f"-{number}{suffix}")) == (expected, -expected), number + suffix


def test_noise_is_refused_or_reads_back_the_same():
    rng, read = random.Random(2), 0
    pieces = [*"0019..+-eEimkKMG _,\n\0\u0663\u00b2", "Gi", "999999999", "9" * 60]
    noise = ["".join(rng.choices(pieces, k=rng.randint(0, 5))) for _ in range(5000)]
    for value in [*noise, math.inf, math.nan, 1e308, 5e-324, -0.0, 10**200, True]:
        try:
            amount_milli = milli(value)
        except QuantityError:
            continue
        read += 1
        assert milli(format_milli(amount_milli)) == milli(format_milli(amount_milli, binary=True)) == amount_milli
        for resource in ("cpu", "memory"):
            amount = scheduler_amount(resource, amount_milli)
            assert scheduler_amount(resource, milli(format_amount(resource, amount))) == amount, value
            assert rounded(resource, amount)
    assert 200 < read < 4000
