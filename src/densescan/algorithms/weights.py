"""Weights in a form that can be summed exactly. Everything here serves NumPy and torch alike."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from densescan.metrics.formulas import DOUBLE_ROUNDOFF

# Arrays that add up to the weights. Each holds so few bits that any sum within it is exact.
Parts = list[Any]


def slice_weights(
    weights: Any, lowest_bit: Callable[[int], int], library: Any = np
) -> dict[int, Any]:
    """Parts by their lowest bit, which is chosen from the highest bit that is left."""
    parts = {}
    while largest := float(abs(weights).max()) if len(weights) else 0:
        power = lowest_bit(math.frexp(largest)[1] - 1)
        # An array, because torch would multiply by a number's reciprocal, which can overflow.
        unit = library.asarray(2.0 ** max(power, -1074), dtype=weights.dtype, device=weights.device)
        with np.errstate(under="ignore"):
            parts[power] = library.trunc(weights / unit) * unit
        weights = weights - parts[power]
    return parts


def split_weights(weights: Any, library: Any = np) -> Parts:
    bits = 52 - len(weights).bit_length()
    return list(slice_weights(weights, lambda highest: highest + 1 - bits, library).values())


def sum_reaches(parts: Parts, least: float) -> Any:
    """Whether the correctly rounded sum of the parts is `least` or more."""
    if len(parts) <= 2:
        return sum(parts) >= least
    # The exact surplus over the point from which a sum rounds up to `least`, as terms of rising
    # size that share no bits (Shewchuk, "Adaptive precision floating-point arithmetic", 1997).
    terms: list[Any] = [(least - math.nextafter(least, 0)) / 2, -least]
    for carry in parts:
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
    sum_near: Callable[[Any, Any, float], Any], parts: Parts, min_samples: float
) -> Any:
    """Flags for the points whose neighbours weigh enough.

    `sum_near(flags, weights, enough)` gives running sums for the flagged points, or for all if
    `flags` is None. A sum may stop once it is `enough`.
    """
    weights: Any = sum(parts[1:], parts[0])
    signed = any(part.min() < 0 for part in parts)
    # A running sum of n terms is off by under n roundoffs of the sum of their sizes.
    sizes = sum(float(abs(part).sum()) for part in parts) if signed else min_samples
    error = 0.0 if len(parts) == 1 else 2 * (len(weights) + len(parts)) * DOUBLE_ROUNDOFF * sizes
    totals = sum_near(None, weights, math.inf if signed else min_samples + error)
    core = totals >= min_samples + error
    unsure = ~core & (totals >= min_samples - error)
    if unsure.any():
        sums = [sum_near(unsure, part, math.inf)[unsure] for part in parts]
        core[unsure] = sum_reaches(sums, min_samples)
    return core
