"""Core distances, and DBSCAN at every eps from one spanning tree."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from densescan.algorithms.dbscan.labels import number_clusters
from densescan.algorithms.hierarchy.dendrogram import Borders, Dendrogram, cut
from densescan.algorithms.hierarchy.reachability import Reachability
from densescan.engine.checks import checked_points
from densescan.engine.eps.choose import best_eps, choose_eps
from densescan.engine.forecast import WITH_SPANNING_TREE, watch_exact_search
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
    """Measure each row's distance to its `min_samples`-th neighbour, itself counted.

    A row is a core point exactly when eps is at least this distance.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n_samples, n_features)
        The points. With ``metric="precomputed"``, their distances, as a square matrix.
    min_samples : int, default=5
        The number of neighbours, itself included, that make a point core.
    metric : str or callable, default="euclidean"
        As for `DBSCAN`.
    sample : int, default=None
        Measure only so many rows, spread evenly through `X`. Their neighbours come from all rows.
    **options
        `p`, `metric_params`, `algorithm`, `recall`, `n_jobs` and `verbose`, as for `DBSCAN`.

    Returns
    -------
    distances : ndarray of shape (n_samples,) or (sample,)
        The distances, in the order of the rows.

    Examples
    --------
    >>> from densescan import k_distances
    >>> k_distances([[0], [1], [5]], min_samples=2)
    array([1., 1., 4.])
    """
    settings = function_settings(min_samples, metric, options)
    with settings.pool() as pool:
        points, settings = checked_points(X, settings, pool)
        size = points.shape[0]
        watch_exact_search(points, settings, pool)
        rows = sample_rows(size, size if sample is None else positive_integer("sample", sample))
        return Reachability(
            points, settings.metric, min_samples, settings.method, pool
        ).core_distances(rows)


def suggest_eps(X: Any, min_samples: int = 5, metric: Any = "euclidean", **options: Any) -> float:
    """Choose the eps whose clusters last longest as eps varies.

    The choice is deterministic, and scales with the units of `X`. If the data shows no structure,
    there is a warning.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n_samples, n_features)
        The points. With ``metric="precomputed"``, their distances, as a square matrix.
    min_samples : int, default=5
        The number of neighbours, itself included, that make a point core.
    metric : str or callable, default="euclidean"
        As for `DBSCAN`.
    **options
        `p`, `metric_params`, `algorithm`, `recall`, `n_jobs` and `verbose`, as for `DBSCAN`.

    Returns
    -------
    eps : float
        The value that ``DBSCAN(eps="auto")`` would use.
    """
    settings = function_settings(min_samples, metric, options)
    with settings.pool() as pool:
        points, settings = checked_points(X, settings, pool)
        watch_exact_search(points, settings, pool, WITH_SPANNING_TREE)
        return choose_eps(points, settings, pool)


class Sweep:
    """DBSCAN's result for every eps, as `densescan.sweep` returns it."""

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
        """Give each row's distance to its `min_samples`-th neighbour.

        Returns
        -------
        distances : ndarray of shape (n_samples,)
            What `densescan.k_distances` returns.
        """
        return self._dendrogram.cores[self._dendrogram.places()]

    def suggest_eps(self) -> float:
        """Choose an eps as `densescan.suggest_eps` does, but from all rows and never a sample.

        Returns
        -------
        eps : float
            The eps whose clusters last longest.
        """
        return best_eps(self._dendrogram, self._settings.min_samples, self._width)

    def labels(self, eps: float | str) -> Int64s:
        """Give the labels at one eps.

        Parameters
        ----------
        eps : float or str
            As for `DBSCAN`.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Exactly the labels of ``DBSCAN(eps)``, unless the sweep used ``algorithm="ivf"``.
        """
        radius = self._settings.metric.check_eps(eps)
        with self._settings.pool() as pool:
            return number_clusters(cut(self._dendrogram, radius, self._borders, 1, pool), pool)[0]

    def table(self, eps: ArrayLike | None = None) -> dict[str, Array]:
        """Count the clusters and the noise at several values of eps.

        Parameters
        ----------
        eps : array-like, default=None
            By default, 40 values in equal ratios, from nearly all noise to one cluster.

        Returns
        -------
        columns : dict of ndarray
            The columns ``eps``, ``clusters``, ``noise_share`` and ``largest_share``.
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
    """Compute DBSCAN for every eps at once, so that the labels for any eps take milliseconds.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n_samples, n_features)
        The points. With ``metric="precomputed"``, their distances, as a square matrix.
    min_samples : int, default=5
        The number of neighbours, itself included, that make a point core.
    metric : str or callable, default="euclidean"
        As for `DBSCAN`.
    **options
        `p`, `metric_params`, `algorithm`, `recall`, `n_jobs` and `verbose`, as for `DBSCAN`.

    Returns
    -------
    sweep : Sweep
        The result. It holds `min_samples` neighbours of each row.

    Examples
    --------
    >>> from densescan import sweep
    >>> swept = sweep([[0], [1], [5], [6]], min_samples=2)
    >>> swept.labels(1), swept.labels(4)
    (array([0, 0, 1, 1]), array([0, 0, 0, 0]))
    """
    settings = function_settings(min_samples, metric, options)
    with settings.pool() as pool:
        points, settings = checked_points(X, settings, pool)
        settings.metric.check_symmetric(points)
        watch_exact_search(points, settings, pool, WITH_SPANNING_TREE)
        dendrogram, lists = Reachability(
            points, settings.metric, min_samples, settings.method, pool
        ).dendrogram(with_lists=True)
    assert lists is not None
    reached = np.full(len(dendrogram.rows), np.inf)
    for distances, targets in zip(lists.distances.T, lists.targets.T, strict=True):
        np.minimum(reached, np.maximum(distances, dendrogram.cores.take(targets)), out=reached)
    return Sweep(dendrogram, Borders(lists, reached), settings, points.shape[1])
