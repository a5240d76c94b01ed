"""Nearest neighbours, for users."""

import math
from typing import Any

import numpy as np

from densescan.engine.checks import checked_points, checked_queries
from densescan.engine.forecast import watch_exact_search
from densescan.engine.parameters import DbscanParameters
from densescan.engine.settings import function_settings
from densescan.engine.support import Feature
from densescan.inputs.constraints import NO_CONSTRAINTS
from densescan.inputs.parameters import positive_integer
from densescan.inputs.vectors import stacked
from densescan.runtime.arrays import Doubles, Int64s
from densescan.search.index import build_index
from densescan.search.knn.in_tree import TreeIndex
from densescan.search.knn.lists import NOBODY, with_copies


def knn(
    X: Any,
    k: int,
    metric: Any = "euclidean",
    *,
    queries: Any = None,
    algorithm: str = "auto",
    recall: float = DbscanParameters.recall,
    n_jobs: int | None = None,
    **options: Any,
) -> tuple[Int64s, Doubles]:
    """Find each row's `k` nearest rows.

    A row is its own neighbour, at distance 0. Of rows at the same distance, the lower comes first,
    so an earlier copy of a row comes before the row itself. Under ``"cosine"``, a row of
    zeros is at distance 1 from all other rows, and a query of zeros from every row.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n_samples, n_features)
        The rows to search. With ``metric="precomputed"``, their distances, as a square matrix.
    k : int
        How many neighbours to find, from 1 to `n_samples`.
    metric : str or callable, default="euclidean"
        As for `DBSCAN`.
    queries : array, table or sparse matrix of shape (n_queries, n_features), default=None
        Find the neighbours of these rows among `X`. With ``metric="precomputed"``, give their
        distances to the rows of `X`.
    algorithm : str, default="auto"
        As for `DBSCAN`. The result is exact unless it is ``"ivf"``, and ``"hnsw"`` is refused.
    recall : float, default=0.99
        The share of the true neighbours that ``"ivf"`` finds.
    n_jobs : int, default=None
        The number of threads, as for `DBSCAN`.
    **options
        `p`, `metric_params` and `verbose`, as for `DBSCAN`.

    Returns
    -------
    indices : ndarray of shape (n_samples, k) or (n_queries, k)
        Rows of `X`, nearest first. Where precomputed distances give a row fewer than `k`
        neighbours, the rest are -1.
    distances : ndarray of shape (n_samples, k) or (n_queries, k)
        Their distances, which are exact under every algorithm. It is infinite beside a -1.

    Examples
    --------
    >>> from densescan import knn
    >>> indices, distances = knn([[0], [1], [5]], 2)
    >>> indices
    array([[0, 1],
           [1, 0],
           [2, 1]])
    >>> knn([[0], [1], [5]], 2, queries=[[4]])
    (array([[2, 1]]), array([[1., 3.]]))
    """
    k, X = positive_integer("k", k), stacked(X)
    options |= {"algorithm": algorithm, "recall": recall, "n_jobs": n_jobs}
    settings = function_settings(1, metric, options, Feature.KNN)
    with settings.pool() as pool:
        points, settings = checked_points(X, settings, pool)
        if k > points.shape[0]:
            raise ValueError(f"k ({k}) must be at most the number of rows ({points.shape[0]}).")
        if queries is not None:
            queries = checked_queries(queries, X, points.shape[1], settings, pool, "queries")
            if queries.shape[0] == 0:
                return np.empty((0, k), np.int64), np.empty((0, k))
        watch_exact_search(points, settings, pool)
        index = build_index(
            points,
            settings.metric,
            pool,
            k=k,
            method=settings.method,
            merge_duplicates=True,
            queries=queries,
        )
        if queries is None:
            lists = index.all_nearest(k, pool)
        else:
            lists = index.nearest(queries, NO_CONSTRAINTS, k, math.inf, pool)
        if isinstance(index, TreeIndex) and index.merged:
            lists = with_copies(lists, index.merged.originals, pool)
        del index
        distances, targets = lists.sort(pool)
    indices = targets.astype(np.int64)
    indices[targets == NOBODY] = -1
    return indices, distances
