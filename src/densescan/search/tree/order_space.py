"""The coordinates that points are ordered by, which affect speed and nothing else."""

import numpy as np

from densescan.inputs.constraints import Constraints
from densescan.runtime.arrays import Doubles, frozen, sample_rows


@np.errstate(all="ignore")
def order_space(
    points: Doubles, scales: Doubles | None, radius: float, constraints: Constraints
) -> Doubles:
    """The points with time as one more axis, and groups laid side by side along the widest."""
    points = points if scales is None else points * scales
    for values, limit in zip(*constraints, strict=True):
        if limit:
            points = np.column_stack([points, (values - values[0]) * (radius / limit)])
        else:
            spans = np.ptp(points[sample_rows(len(points), 64)], axis=0)
            points = points.copy()
            points[:, spans.argmax()] += values * 2 * (spans.max() + radius)
    return frozen(points)
