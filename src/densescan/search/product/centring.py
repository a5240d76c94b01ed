"""Wide rows in the product's frame: centred, scaled and float32."""

import numpy as np

from densescan.runtime.arrays import Doubles, Singles, frozen
from densescan.runtime.jit.compiler import kernel

# Clamping never lengthens a difference, and keeps every square and sum within float32.
CLAMP = 1e15


@kernel
def _centre(points: Doubles, centre: Doubles, scales: Doubles, out: Singles) -> None:
    for row in range(len(points)):
        for column in range(len(centre)):
            value = (points[row, column] - centre[column]) * scales[column]
            value = value if value < CLAMP else CLAMP if scales[column] else 0.0
            out[row, column] = value if value > -CLAMP else -CLAMP
        for column in range(len(centre), out.shape[1]):
            out[row, column] = 0


def centre_rows(
    points: Doubles, centre: Doubles, scales: Doubles, out: Singles | None = None
) -> Singles:
    """`(points - centre) * scales`, as float32. Any further columns of `out` become 0."""
    out = np.empty(points.shape, np.float32) if out is None else out
    _centre(frozen(points), centre, scales, out)
    return out
