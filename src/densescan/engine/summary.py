"""One row of facts for each cluster."""

from collections.abc import Callable
from typing import Any

import numpy as np

from densescan.engine.clustering import Clustering
from densescan.engine.dbscan.model import DbscanModel
from densescan.inputs.blocks import row_blocks
from densescan.inputs.points import as_matrix, is_sparse
from densescan.metrics.base import Metric
from densescan.metrics.cells import as_doubles
from densescan.metrics.sparse_rows import as_sparse_rows
from densescan.runtime.arrays import Array, Doubles, Int64s, Matrix

_NARROW = 8


def _mixer(shares: Doubles, labels: Int64s, count: int) -> Matrix:
    """The matrix that adds each row's share to its cluster."""
    from scipy.sparse import csc_array

    return csc_array((shares, labels, np.arange(len(shares) + 1)), (count, len(shares)))


class Members:
    """The clustered rows, and reductions over each cluster's."""

    def __init__(self, labels: Int64s, weights: Doubles | None) -> None:
        self.rows = np.flatnonzero(labels >= 0)
        self.labels = labels[self.rows]
        self.sizes = np.bincount(self.labels)
        self._pull = None if weights is None else weights[self.rows].clip(0)
        if self._pull is not None:
            self._pull[(self.total(self._pull) == 0)[self.labels]] = 1

    def total(self, values: Array | None) -> Array:
        return np.bincount(self.labels, values, len(self.sizes))

    def average(self, values: Matrix, mapping: Callable[[Array], Array] = as_doubles) -> Matrix:
        """Dense `values` go through `mapping`, a block of rows at a time."""
        pull, totals = self._pull, self.total(self._pull)
        if not is_sparse(values) and values.shape[1] <= _NARROW:
            columns = mapping(values).T
            sums = [self.total(column if pull is None else column * pull) for column in columns]
            return np.column_stack(sums) / totals[:, None]
        shares = (1 if pull is None else pull) / totals[self.labels]
        if is_sparse(values):
            return _mixer(shares, self.labels, len(totals)) @ values
        means = np.zeros((len(totals), values.shape[1]))
        for block in row_blocks(*values.shape):
            present, places = np.unique(self.labels[block], return_inverse=True)
            means[present] += _mixer(shares[block], places, len(present)) @ mapping(values[block])
        return means

    def extreme(self, pick: np.ufunc, values: Array) -> Array:
        result = np.empty(len(self.sizes), values.dtype)
        result[self.labels] = values
        pick.at(result, self.labels, values)
        return result

    def first_lowest(self, scores: Array) -> Int64s:
        best = np.flatnonzero(~(scores > self.extreme(np.fmin, scores)[self.labels]))
        return best[np.unique(self.labels[best], return_index=True)[1]]


def _from_matrix(D: Matrix, members: Members) -> tuple[None, Int64s, Doubles]:
    """The medoid; in a sparse matrix, which lacks distances, the row with most neighbours."""
    if is_sparse(D):
        return (
            None,
            members.first_lowest(-np.diff(D.indptr) * 1.0),
            np.full(len(members.sizes), np.nan),
        )
    sums = [
        row[members.rows[members.labels == label]].sum()
        for row, label in zip(D, members.labels, strict=True)
    ]
    medoids = members.first_lowest(np.array(sums, np.float64))
    return None, medoids, members.extreme(np.maximum, D[medoids[members.labels], members.rows])


def _sparse_means(X: Matrix, members: Members, metric: Metric) -> tuple[Matrix, Array]:
    """The means, and each row's squared distance from its own, less a constant of the cluster."""
    from scipy import sparse

    from densescan.search.graphs.inverted import unit_values

    rows = sparse.csr_array(X, dtype=np.float64, copy=True)
    if metric.is_angular:
        rows.data = unit_values(as_sparse_rows(rows))
    means, entries = sparse.csr_array(members.average(rows)), rows.tocoo()
    means.sort_indices()
    shared = np.ravel(means[members.labels[entries.row], entries.col]) if rows.nnz else np.empty(0)
    return means, np.bincount(entries.row, entries.data * (entries.data - 2 * shared), X.shape[0])


def _dense_means(X: Array, members: Members) -> tuple[Doubles, Doubles]:
    """As `_sparse_means`. NaN counts as 0."""

    def filled(rows: Array) -> Doubles:
        return np.nan_to_num(rows.astype(np.float64), copy=False)

    means, squares = members.average(X, filled), np.empty(len(X))
    for block in row_blocks(*X.shape):
        rows = filled(X[block])
        squares[block] = (rows * (rows - 2 * means[members.labels[block]])).sum(axis=1)
    return means, squares


def _from_points(X: Matrix, members: Members, metric: Metric) -> tuple[Matrix, Int64s, Doubles]:
    labels, places = members.labels, np.arange(len(members.rows))
    if metric.compiled and metric.measures_from_mean and not is_sparse(X):
        centres = np.ascontiguousarray(metric.compiled.centres(X, labels, members.average))
        distances = metric.paired(centres, labels, X, places)
        return centres, members.first_lowest(distances), members.extreme(np.maximum, distances)
    # Here the mean need be no point that the metric can measure from, so the row nearest it serves.
    means, squares = _sparse_means(X, members, metric) if is_sparse(X) else _dense_means(X, members)
    nearest = members.first_lowest(squares)
    distances = metric.paired(X, nearest[labels], X, places)
    return means, nearest, members.extreme(np.maximum, distances)


def cluster_facts(
    model: Clustering, labels: Int64s, original: Array | None = None
) -> dict[str, Any]:
    """The summary in plain numbers: centres as one matrix, and groups and times encoded."""
    if isinstance(model, DbscanModel) and model.saved_summary is not None:
        return model.saved_summary
    members, metric, scheme = Members(labels, model.weights), model.settings.metric, model.scheme
    count = len(members.sizes)
    X = (
        model.points(members.rows)
        if original is None or model.transform
        else as_matrix(original[members.rows], least_rows=0, short=metric.takes_short_types)
    )
    centres, representatives, extents = (
        _from_matrix(X, members) if metric.is_precomputed else _from_points(X, members, metric)
    )
    if model.transform and original is not None:
        centres = members.average(original[members.rows])
    core_labels = labels[model.core_rows]
    columns: dict[str, Array] = {
        "cluster": np.arange(count),
        "size": members.sizes,
        "core": np.bincount(core_labels[core_labels >= 0], minlength=count),
    }
    if centres is not None:
        columns["centre"] = centres
    columns["representative"] = members.rows[representatives]
    columns["extent"] = extents * metric.metres_per_unit
    if scheme.group_keys is not None:
        columns["group"] = model.constraints.values[-1, columns["representative"]].astype(np.int64)
    if model.weights is not None:
        columns["weight"] = members.total(model.weights[members.rows])
    if scheme.time_type is not None:
        times = model.constraints.values[0, members.rows]
        columns["start"] = members.extreme(np.minimum, times)
        columns["end"] = members.extreme(np.maximum, times)
    return columns


def summarise(model: Clustering, labels: Int64s, original: Array | None = None) -> dict[str, Array]:
    """`labels` are the model's, or a relabelling of its rows with no number left out.

    `original` is X, if at hand. Centres are then in its units, as they were before any transform.
    """
    facts, scheme = cluster_facts(model, labels, original), model.scheme
    columns, count = {name: values.copy() for name, values in facts.items()}, len(facts["size"])
    if (centres := columns.get("centre")) is not None:
        rows = (centres[[label]] for label in range(count)) if is_sparse(centres) else centres
        columns["centre"] = np.fromiter(rows, object, count)
    if scheme.group_keys is not None:
        columns["group"] = scheme.group_keys[columns["group"]]
    if scheme.time_type is not None:
        start, end = scheme.decode_times(columns["start"]), scheme.decode_times(columns["end"])
        columns |= {"start": start, "end": end, "duration": end - start}
    return columns
