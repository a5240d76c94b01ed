"""How filters sum a difference's axes, in float32 vectors.

`add` folds one axis into a total that stands for the length's power. A radius goes through the
same function, so no root is ever taken.
"""

from typing import NamedTuple

import numpy as np

from densescan.runtime.jit.compiler import compiled_methods, inline
from densescan.runtime.jit.lanes import (
    Vector,
    convert,
    larger,
    magnitude,
    multiply_add,
    reinterpret,
    smaller,
    spread,
    where,
)


@compiled_methods
class SquareNorm(NamedTuple):
    error: float = 0.0  # Relative, in the length, beyond the rounding of the sum.

    def add(self, total: Vector, gap: Vector) -> Vector:
        return multiply_add(gap, gap, total)


@compiled_methods
class SumNorm(NamedTuple):
    error: float = 0.0

    def add(self, total: Vector, gap: Vector) -> Vector:
        return total + magnitude(gap)


@compiled_methods
class MaxNorm(NamedTuple):
    error: float = 0.0

    def add(self, total: Vector, gap: Vector) -> Vector:
        return larger(total, magnitude(gap))


def _series(function: np.ufunc, start: float, degree: int) -> np.ndarray:
    """The polynomial through Chebyshev's nodes of `function(start + x)`, for x from 0 to 1."""
    nodes = (1 + np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))) / 2
    return np.linalg.solve(np.vander(nodes), function(start + nodes)).astype(np.float32)


_LOG2, _EXP2 = _series(np.log2, 1, 5), _series(np.exp2, 0, 4)  # Within 2e-5 and 4e-6.
_MANTISSA_BITS, _BIAS = 23, 127


@inline
def _polynomial(coefficients: np.ndarray, x: Vector) -> Vector:
    total = spread(coefficients[0])
    for term in range(1, len(coefficients)):
        total = multiply_add(total, x, coefficients[term])
    return total


@compiled_methods
class PowerNorm(NamedTuple):
    """`2 ** (power * log2 |gap|)`, as if from a gap that is off by under 5e-5 of itself.

    It overflows to infinity, and never falls below 2**-126: see `UNDERFLOW`.
    """

    power: float
    error: float = 2e-4

    def add(self, total: Vector, gap: Vector) -> Vector:
        bits = reinterpret(magnitude(gap), np.int32)
        fraction = convert(bits & (1 << _MANTISSA_BITS) - 1, np.float32) * 2.0**-_MANTISSA_BITS
        log = convert((bits >> _MANTISSA_BITS) - _BIAS, np.float32) + _polynomial(_LOG2, fraction)
        biased = smaller(larger(multiply_add(log, self.power, _BIAS), 1), 2 * _BIAS + 1)
        whole = convert(biased, np.int32)
        scale = reinterpret(whole << _MANTISSA_BITS, np.float32)
        return multiply_add(scale, _polynomial(_EXP2, biased - convert(whole, np.float32)), total)


Norm = SquareNorm | SumNorm | MaxNorm | PowerNorm

# More than a million terms that have underflowed can add to a total, or take from it.
UNDERFLOW = 1e-30


@inline
def outer_limit(norm: Norm, radius: Vector) -> Vector:
    """A total above this is beyond the radius."""
    return norm.add(spread(np.float32(UNDERFLOW)), radius)


@inline
def inner_limit(norm: Norm, radius: Vector) -> Vector:
    """A total below this is within the radius, which may be negative."""
    return where(radius > 0, norm.add(spread(np.float32(0)), radius) - UNDERFLOW, -np.inf)
