"""Weights cut into bit slices, whose sums are exact. The code serves NumPy and torch alike."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from densescan.metrics.formulas import DOUBLE_ROUNDOFF

# Arrays that add up to the weights. Each holds so few bits that any sum within it is exact.
Slices = list[Any]


def slice_weights(
    weights: Any, lowest_bit: Callable[[int], int], library: Any = np
) -> dict[int, Any]:
    """Slices, keyed by their lowest bit, which `lowest_bit` picks from the highest bit left."""
    slices = {}
    while largest := float(abs(weights).max()) if len(weights) else 0:
        power = lowest_bit(math.frexp(largest)[1] - 1)
        # An array, because torch would multiply by a number's reciprocal, which can overflow.
        unit = library.asarray(2.0 ** max(power, -1074), dtype=weights.dtype, device=weights.device)
        with np.errstate(under="ignore"):
            slices[power] = library.trunc(weights / unit) * unit
        weights = weights - slices[power]
    return slices


def split_weights(weights: Any, library: Any = np) -> Slices:
    """Slices so narrow that summing all of one is exact."""
    bits = 52 - len(weights).bit_length()
    return list(slice_weights(weights, lambda highest: highest + 1 - bits, library).values())


def sum_reaches(slices: Slices, least: float) -> Any:
    """Whether the correctly rounded sum of the slices is `least` or more."""
    if len(slices) <= 2:
        return sum(slices) >= least
    # The exact surplus over the point from which a sum rounds up to `least`, as terms of rising
    # size that share no bits (Shewchuk, "Adaptive precision floating-point arithmetic", 1997).
    terms: list[Any] = [(least - math.nextafter(least, 0)) / 2, -least]
    for carry in slices:
        for at, term in enumerate(terms):
            total = carry + term
            taken = total - carry
            terms[at], carry = (carry - (total - taken)) + (term - taken), total
        terms.append(carry)
    leading = terms[0]
    for term in terms[1:]:
        leading = term + leading * (term == 0)
    return leading >= 0 if least / math.ulp(least) % 2 == 0 else leading > 0


def weigh_cores(
    sum_near: Callable[[Any, Any, float], Any], slices: Slices, min_samples: float
) -> Any:
    """Flags for the core points: those whose neighbours weigh `min_samples` or more.

    `sum_near(flags, weights, enough)` gives running sums for the flagged points, or for all if
    `flags` is None. A sum may stop once it is `enough`.
    """
    weights: Any = sum(slices[1:], slices[0])
    signed = any(each.min() < 0 for each in slices)
    # A running sum of n terms is off by under n roundoffs of the sum of their sizes.
    sizes = sum(float(abs(each).sum()) for each in slices) if signed else min_samples
    error = 0.0 if len(slices) == 1 else 2 * (len(weights) + len(slices)) * DOUBLE_ROUNDOFF * sizes
    totals = sum_near(None, weights, math.inf if signed else min_samples + error)
    core = totals >= min_samples + error
    unsure = ~core & (totals >= min_samples - error)
    if unsure.any():
        sums = [sum_near(unsure, each, math.inf)[unsure] for each in slices]
        core[unsure] = sum_reaches(sums, min_samples)
    return core
