"""Cuts space into cells of equally many rows. Ties go by row number, so duplicates divide too."""

from typing import NamedTuple

import numpy as np

from densescan.metrics.base import CompiledMetric
from densescan.runtime.arrays import Array, Doubles, Int64s


def coordinates(X: Array, metric: CompiledMetric) -> Doubles:
    """No coordinate of two neighbours differs by more than the metric's outer radius."""
    points = np.asarray(X, np.float64) if metric.embeds_as_is else metric.embed(X)
    return points if metric.axis_scales is None else points * metric.axis_scales


class Cut(NamedTuple):
    """A node of the k-d tree of cuts. Rows at `value` go below if their number is under `row`."""

    axis: int
    value: float
    row: int
    below: "Cut | None"  # None is a cell.
    above: "Cut | None"


class Cell(NamedTuple):
    low: Doubles
    high: Doubles

    def reaches(self, low: Doubles, high: Doubles, radius: float) -> Array:
        """Which boxes, or points, may have a neighbour in this cell."""
        near = np.ones(len(low), bool)
        for axis in np.flatnonzero(np.isfinite(self.low) | np.isfinite(self.high)):
            near &= high[:, axis] >= np.nextafter(self.low[axis] - radius, -np.inf)
            near &= low[:, axis] <= np.nextafter(self.high[axis] + radius, np.inf)
        return near


def cut_sample(points: Doubles, rows: Int64s, n_cells: int) -> Cut | None:
    """The cuts that divide a sample into `n_cells` equal cells, each across the widest axis."""
    if min(n_cells, len(rows)) < 2:
        return None
    axis = int(np.ptp(np.quantile(points, [0.1, 0.9], axis=0), axis=0).argmax())
    order, half = np.lexsort((rows, points[:, axis])), n_cells // 2
    below, above = np.split(order, [max(len(rows) * half // n_cells, 1)])
    return Cut(
        axis,
        points[above[0], axis],
        rows[above[0]],
        cut_sample(points[below], rows[below], half),
        cut_sample(points[above], rows[above], n_cells - half),
    )


def cells_of(cut: Cut | None, whole: Cell) -> list[Cell]:
    if cut is None:
        return [whole]
    low, high = whole.low.copy(), whole.high.copy()
    low[cut.axis] = high[cut.axis] = cut.value
    return cells_of(cut.below, Cell(whole.low, high)) + cells_of(cut.above, Cell(low, whole.high))


def by_cell(cut: Cut | None, columns: Doubles, indices: Int64s, first_row: int) -> list[Int64s]:
    """Divide the `indices` of a chunk's rows among the cells."""
    if cut is None:
        return [indices]
    values = columns[cut.axis].take(indices)
    below, ties = values < cut.value, np.flatnonzero(values == cut.value)
    below[ties] = indices[ties] + first_row < cut.row
    return [
        *by_cell(cut.below, columns, indices.compress(below), first_row),
        *by_cell(cut.above, columns, indices.compress(~below), first_row),
    ]
