"""Finds the rows that repeat earlier ones, or those of another set."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from densescan.algorithms.deduplication import KEPT, Deduplication
from densescan.engine.checks import checked_points, checked_queries
from densescan.engine.settings import Settings, function_settings
from densescan.engine.support import Feature
from densescan.inputs.constraints import NO_CONSTRAINTS
from densescan.inputs.points import is_sparse
from densescan.inputs.vectors import stacked
from densescan.runtime.arrays import Array, Doubles, Int64s, Matrix
from densescan.runtime.threads import ThreadPool
from densescan.search.index import build_index, densified
from densescan.search.knn.lists import NOBODY


@dataclass(frozen=True)
class Duplicates:
    """What `deduplicate` returns.

    Attributes
    ----------
    duplicate_of : ndarray of shape (n_samples,)
        The row that each row repeats, or -1 for a row that is kept.
    distance : ndarray of shape (n_samples,)
        The distance to that row, or NaN for a row that is kept.
    """

    duplicate_of: Int64s
    distance: Doubles

    @property
    def kept(self) -> Array:
        """Flags for the rows that are kept, so that ``X[found.kept]`` has no duplicates."""
        return self.duplicate_of == KEPT


def _among_themselves(X: Matrix, eps: float, settings: Settings, pool: ThreadPool) -> Duplicates:
    X, metric, rows = densified(X, settings.metric), settings.metric, np.arange(X.shape[0])
    index_of = functools.partial(
        build_index, metric=metric, pool=pool, eps=eps, method=settings.method, enough=2
    )
    if metric.compiled and not is_sparse(X):
        rows = np.delete(rows, metric.compiled.zero_rows(X, eps))  # They repeat nothing.
    search = Deduplication(index_of, eps, pool, can_split=metric.compiled is not None)
    found = search.run(X if len(rows) == X.shape[0] else X[rows])
    dropped, originals = rows[found != KEPT], rows[found[found != KEPT]]
    result = Duplicates(np.full(X.shape[0], KEPT), np.full(X.shape[0], np.nan))
    result.duplicate_of[dropped] = originals

    def measure(start: int, stop: int) -> None:
        part = slice(start, stop)
        result.distance[dropped[part]] = metric.paired(X, dropped[part], X, originals[part])

    if len(dropped):
        pool.split(measure, len(dropped), 0 if metric.runs_python else 10 + min(X.shape[1], 1000))
    return result


def _against(
    X: Matrix, others: Matrix, eps: float, settings: Settings, pool: ThreadPool
) -> Duplicates:
    if others.shape[0] == 0:
        return Duplicates(np.full(X.shape[0], KEPT), np.full(X.shape[0], np.nan))
    index = build_index(
        others, settings.metric, pool, eps=eps, k=1, method=settings.method, merge_duplicates=True
    )
    distances, rows = (each[:, 0] for each in index.nearest(X, NO_CONSTRAINTS, 1, eps, pool))
    leaks = rows != NOBODY
    return Duplicates(np.where(leaks, rows, np.int64(KEPT)), np.where(leaks, distances, np.nan))


def deduplicate(
    X: Any, eps: float | str, metric: Any = "cosine", *, against: Any = None, **options: Any
) -> Duplicates:
    """Find the rows that repeat an earlier row, or a row of another set.

    Rows are taken in order, and a row is dropped if a kept row lies within `eps` of it. So no two
    kept rows are within `eps`. Unlike DBSCAN's clusters, duplicates do not form chains.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n_samples, n_features)
        The rows, with those that you would rather keep first. With ``metric="precomputed"``, their
        distances, as a square matrix.
    eps : float or str
        Two rows are duplicates when their distance is at most `eps`, as for `DBSCAN`.
    metric : str or callable, default="cosine"
        As for `DBSCAN`.
    against : array, table or sparse matrix of shape (n_others, n_features), default=None
        Another set, such as the training data of which `X` is the test data. The rows of `X` are
        then compared with these alone, and not with each other.
    **options
        `p`, `metric_params`, `n_jobs`, `verbose` and an exact `algorithm`, as for `DBSCAN`.

    Returns
    -------
    found : Duplicates
        Each dropped row names the first kept row within `eps`, or the nearest row of `against`.

    Examples
    --------
    >>> from densescan import deduplicate
    >>> deduplicate([[0], [1], [2], [3]], 1, "euclidean").duplicate_of
    array([-1,  0, -1,  2])
    >>> deduplicate([[0], [1], [2], [3]], 1, "euclidean", against=[[9], [3]]).duplicate_of
    array([-1, -1,  1,  1])
    """
    settings, X = function_settings(1, metric, options, Feature.DEDUPLICATE), stacked(X)
    radius = settings.metric.check_eps(eps)
    if against is not None and settings.metric.is_precomputed:
        raise ValueError("against needs the rows themselves, not precomputed distances.")
    with settings.pool() as pool:
        points, settings = checked_points(X, settings, pool)
        if against is None:
            settings.metric.check_symmetric(points)
            return _among_themselves(points, radius, settings, pool)
        others = checked_queries(against, X, points.shape[1], settings, pool, "against")
        return _against(points, others, radius, settings, pool)
