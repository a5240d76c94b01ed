"""Scores from the data alone."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import logsumexp

from densescan.engine.checks import check_matrix_labels, checked_points
from densescan.engine.settings import function_settings
from densescan.inputs.axis_names import latitude_first
from densescan.inputs.parameters import positive_integer
from densescan.inputs.points import as_matrix, is_sparse, naming_given_columns
from densescan.runtime.arrays import Array, Doubles, Int64s, sample_rows
from densescan.scores.against_truth import agreement, as_labels

SAMPLE = 3000
_LEAST_PER_CLUSTER = 10


def _sampled_rows(labels: Int64s, sample: int | None) -> Int64s:
    rows = np.flatnonzero(labels >= 0)
    if sample is None or positive_integer("sample", sample) >= len(rows):
        return rows
    n_clusters = len(np.unique(labels[rows]))
    if sample < _LEAST_PER_CLUSTER * n_clusters:
        raise ValueError(
            f"A sample of {sample:,} rows is too thin to score {n_clusters:,} clusters. Give "
            f"sample={min(_LEAST_PER_CLUSTER * n_clusters, len(rows))} (memory grows with its "
            "square), or score one region of the data."
        )
    return rows[np.argsort(labels[rows], kind="stable")][sample_rows(len(rows), sample)]


def _sampled_distances(
    X: Any, labels: ArrayLike, metric: Any, sample: int | None, options: dict[str, Any]
) -> tuple[Doubles, Int64s, int]:
    """Among a sample of the clustered rows; with their labels, and the number of dimensions."""
    check_matrix_labels(X, metric)
    dimensions, table = options.pop("dimensions", None), latitude_first(X, metric)
    points = as_matrix(table, short=True)
    known, settings = as_labels(labels, points.shape[0]), function_settings(1, metric, options)
    rows = _sampled_rows(known, sample)
    if not settings.metric.is_precomputed and known.min() < -1:
        # HDBSCAN's labels for rows that are not finite.
        kept = np.flatnonzero(known >= -1)
        points, known, rows = points[kept], known[kept], kept.searchsorted(rows)
    with settings.pool() as pool, naming_given_columns(table is not X):
        points, settings = checked_points(points, settings, pool)
        if settings.metric.is_precomputed:
            if is_sparse(points):
                raise ValueError("Scores need every distance, which a sparse matrix lacks.")
            if dimensions is None:
                raise ValueError("DBCV of precomputed distances needs the data's `dimensions`.")
            apart = points[np.ix_(rows, rows)].astype(np.float64)
            np.fill_diagonal(apart, 0)  # Whatever rounding left there.
            return apart, known[rows], positive_integer("dimensions", dimensions)
        apart, (i, j) = np.zeros((len(rows), len(rows))), np.triu_indices(len(rows), 1)

        def measure(start: int, stop: int) -> None:
            a, b = i[start:stop], j[start:stop]
            apart[a, b] = apart[b, a] = settings.metric.paired(points, rows[a], points, rows[b])

        pool.split(measure, len(i), 20)
    width = points.shape[1] if dimensions is None else positive_integer("dimensions", dimensions)
    return apart, known[rows], width


def _shape_of(apart: Doubles, width: int) -> tuple[Doubles, Array, float]:
    """One cluster's core distances, its inner points, and its sparsest inner edge."""
    logs = np.log(apart, out=np.full_like(apart, np.inf), where=apart > 0)
    crowding = logsumexp(-width * logs, axis=1) - np.log(len(apart) - 1)
    cores = np.where(np.isfinite(crowding), np.exp(-crowding / width), 0)
    reach = np.maximum(apart, np.maximum.outer(cores, cores))
    i, j = minimum_spanning_tree(np.triu(reach / (reach.max() or 1) + 1, 1)).nonzero()
    inner = np.bincount(np.append(i, j)) > 1
    inner = inner if inner.any() else ~inner
    edges = inner[i] & inner[j]
    return cores, inner, float(reach[i, j][edges if edges.any() else ~edges].max())


def _dbcv(apart: Doubles, labels: Int64s, width: int, clustered_share: Any) -> float:
    cores, inner, sparseness = np.zeros(len(labels)), np.zeros(len(labels), bool), {}
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        if len(rows) > 1:
            cores[rows], inner[rows], sparseness[label] = _shape_of(
                apart[np.ix_(rows, rows)], width
            )
    if len(sparseness) < 2:
        return float("nan")
    reach, total = np.maximum(apart, np.maximum.outer(cores, cores)), 0.0
    for label, within in sparseness.items():
        between = reach[np.ix_(inner & (labels == label), inner & (labels != label))].min()
        total += np.mean(labels == label) * (between - within) / (max(between, within) or 1)
    return float(total * clustered_share)


def dbcv(
    X: Any,
    labels: ArrayLike,
    metric: Any = "euclidean",
    *,
    sample: int | None = SAMPLE,
    **options: Any,
) -> float:
    """Score clusters by how dense they are inside, and how sparse the space between them is.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n_samples, n_features)
        The points. With ``metric="precomputed"``, their distances, as a square matrix.
    labels : array-like of shape (n_samples,)
        Each row's cluster. A negative label is noise.
    metric : str or callable, default="euclidean"
        As for `densescan.DBSCAN`.
    sample : int or None, default=3000
        The most clustered rows to score, because time and memory grow with their square.
    **options
        `p`, `metric_params` and `n_jobs`, as for `densescan.DBSCAN`. Precomputed distances also
        need `dimensions`, the number of columns that they were measured in.

    Returns
    -------
    score : float
        From -1 to 1, where higher is better and noise lowers it. It is NaN for under two clusters.

    References
    ----------
    Moulavi, Jaskowiak, Campello, Zimek and Sander, "Density-based clustering validation", SDM,
    2014.
    """
    return _dbcv(
        *_sampled_distances(X, labels, metric, sample, options), np.mean(as_labels(labels) >= 0)
    )


def evaluate(
    X: Any,
    labels: ArrayLike,
    truth: ArrayLike | None = None,
    metric: Any = "euclidean",
    *,
    noise: str = "singletons",
    sample: int | None = SAMPLE,
    **options: Any,
) -> dict[str, Any]:
    """Compute every score that applies to a clustering.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n_samples, n_features)
        The points. With ``metric="precomputed"``, their distances, as a square matrix.
    labels : array-like of shape (n_samples,)
        Each row's cluster. A negative label is noise.
    truth : array-like of shape (n_samples,), default=None
        Each row's known class, if there is one.
    metric : str or callable, default="euclidean"
        As for `densescan.DBSCAN`.
    noise : {"singletons", "cluster", "drop"}, default="singletons"
        As for `agreement`.
    sample : int or None, default=3000
        The most clustered rows to score, because time and memory grow with their square.
    **options
        `p`, `metric_params` and `n_jobs`, as for `densescan.DBSCAN`. Precomputed distances also
        need `dimensions`, the number of columns that they were measured in.

    Returns
    -------
    scores : dict
        ``clusters``, ``noise_share``, ``dbcv`` and ``silhouette``, and ``noise_in_validity``, which
        says how the last two count noise. With `truth`, it also has all that `agreement` returns.
    """
    from sklearn.metrics import silhouette_score

    apart, sampled, width = _sampled_distances(X, labels, metric, sample, options)
    found = as_labels(labels)
    defined = 1 < len(np.unique(sampled)) < len(sampled)
    return {
        "clusters": len(np.unique(found[found >= 0])),
        "noise_share": float(np.mean(found < 0)),
        "dbcv": _dbcv(apart, sampled, width, np.mean(found >= 0)),
        "silhouette": float(silhouette_score(apart, sampled, metric="precomputed"))
        if defined
        else float("nan"),
        "noise_in_validity": "noise rows count as 0 in DBCV, and are left out of the silhouette",
        **({} if truth is None else agreement(truth, labels, noise=noise)),
    }
