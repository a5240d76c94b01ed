"""Core distances, and DBSCAN at every eps from one spanning tree."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from densescan.algorithms.dbscan.labels import number_clusters
from densescan.algorithms.hierarchy.dendrogram import Borders, Dendrogram, cut
from densescan.algorithms.hierarchy.reachability import Reachability
from densescan.engine.checks import checked_points
from densescan.engine.eps.choose import best_eps, choose_eps
from densescan.engine.settings import Settings, function_settings
from densescan.inputs.parameters import positive_integer
from densescan.runtime.arrays import Array, Doubles, Int64s, sample_rows

_TABLE_ROWS = 40


def k_distances(
    X: Any,
    min_samples: int = 5,
    metric: Any = "euclidean",
    *,
    sample: int | None = None,
    **options: Any,
) -> Doubles:
    """Each row's distance to its `min_samples`-th neighbour, itself counted, in row order.

    A row is core exactly when eps is at least this. With `sample`, only so many rows, spread evenly
    through X, are measured against all. `metric`, and the options `p`, `metric_params`,
    `algorithm`, `n_jobs` and `verbose`, are as for `DBSCAN`.
    """
    settings = function_settings(min_samples, metric, options)
    with settings.pool() as pool:
        points, settings = checked_points(X, settings, pool)
        size = points.shape[0]
        rows = sample_rows(size, size if sample is None else positive_integer("sample", sample))
        return Reachability(
            points, settings.metric, min_samples, settings.algorithm, pool
        ).core_distances(rows)


def suggest_eps(X: Any, min_samples: int = 5, metric: Any = "euclidean", **options: Any) -> float:
    """The eps whose clusters last longest as eps varies. It warns if X shows no structure.

    The choice is deterministic, and scales with the units of X. Arguments are as for `k_distances`.
    """
    settings = function_settings(min_samples, metric, options)
    with settings.pool() as pool:
        points, settings = checked_points(X, settings, pool)
        return choose_eps(points, settings, pool)


class Sweep:
    """DBSCAN's result for every eps. `sweep` makes one."""

    def __init__(
        self, dendrogram: Dendrogram, borders: Borders, settings: Settings, width: int
    ) -> None:
        self._dendrogram, self._borders, self._settings, self._width = (
            dendrogram,
            borders,
            settings,
            width,
        )

    def k_distances(self) -> Doubles:
        """As the function gives them."""
        return self._dendrogram.cores[self._dendrogram.places()]

    def suggest_eps(self) -> float:
        """As the function chooses it, but always from all rows."""
        return best_eps(self._dendrogram, self._settings.min_samples, self._width)

    def labels(self, eps: float | str) -> Int64s:
        """Exactly the labels of ``DBSCAN(eps)``."""
        radius = self._settings.metric.check_eps(eps)
        with self._settings.pool() as pool:
            return number_clusters(cut(self._dendrogram, radius, self._borders, 1, pool), pool)[0]

    def table(self, eps: ArrayLike | None = None) -> dict[str, Array]:
        """The columns `eps`, `clusters`, `noise_share` and `largest_share`.

        By default eps runs, in equal ratios, from nearly all noise to one cluster.
        """
        if eps is None:
            levels = np.concatenate([self._dendrogram.cores, self._dendrogram.gaps])
            levels = levels[(levels > 0) & (levels < np.inf)]
            eps = (
                np.geomspace(np.quantile(levels, 0.01), levels.max(), _TABLE_ROWS)
                if len(levels)
                else [1.0]
            )
        radii = [
            self._settings.metric.check_eps(each) for each in np.atleast_1d(np.array(eps, object))
        ]
        counts = [np.bincount(self.labels(radius) + 1, minlength=2) for radius in radii]
        return {
            "eps": np.array(radii),
            "clusters": np.array([np.count_nonzero(sizes[1:]) for sizes in counts]),
            "noise_share": np.array([sizes[0] / sizes.sum() for sizes in counts]),
            "largest_share": np.array([sizes[1:].max() / sizes.sum() for sizes in counts]),
        }


def sweep(X: Any, min_samples: int = 5, metric: Any = "euclidean", **options: Any) -> Sweep:
    """One computation, after which the labels for any eps take a few milliseconds.

    It keeps `min_samples` neighbours of each row. Arguments are as for `k_distances`.
    """
    settings = function_settings(min_samples, metric, options)
    with settings.pool() as pool:
        points, settings = checked_points(X, settings, pool)
        settings.metric.check_symmetric(points)
        dendrogram, lists = Reachability(
            points, settings.metric, min_samples, settings.algorithm, pool
        ).dendrogram(with_lists=True)
    assert lists is not None
    reached = np.full(len(dendrogram.rows), np.inf)
    for distances, targets in zip(lists.distances.T, lists.targets.T, strict=True):
        np.minimum(reached, np.maximum(distances, dendrogram.cores.take(targets)), out=reached)
    return Sweep(dendrogram, Borders(lists, reached), settings, points.shape[1])
