"""Weights in a form that can be summed exactly."""

import math

import numpy as np

from densescan.runtime.arrays import Doubles

# Arrays that add up to the weights. Each holds so few bits that any sum within it is exact.
Parts = list[Doubles]


def split_weights(weights: Doubles) -> Parts:
    bits, parts = 52 - len(weights).bit_length(), []
    while largest := np.abs(weights).max():
        unit = math.ldexp(1, max(math.frexp(largest)[1] - bits, -1074))
        with np.errstate(under="ignore"):
            parts.append(np.trunc(weights / unit) * unit)
        weights = weights - parts[-1]
    return parts


def join_parts(parts: Parts) -> Doubles:
    """The correctly rounded sum of the parts."""
    if len(parts) <= 2:
        return np.sum(parts, axis=0)
    return np.fromiter(map(math.fsum, np.transpose(parts).tolist()), np.float64)
