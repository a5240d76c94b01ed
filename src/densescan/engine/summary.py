"""One row of facts for each cluster."""

from typing import Any

import numpy as np

from densescan.engine.clustering import Clustering
from densescan.engine.dbscan.model import DbscanModel
from densescan.inputs.points import as_matrix, is_sparse
from densescan.metrics.base import Metric
from densescan.metrics.sparse_rows import as_sparse_rows
from densescan.runtime.arrays import Array, Doubles, Int64s, Matrix

_NARROW = 8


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

    def average(self, values: Matrix) -> Matrix:
        pull, totals = self._pull, self.total(self._pull)
        if not is_sparse(values) and values.shape[1] <= _NARROW:
            sums = [self.total(column if pull is None else column * pull) for column in values.T]
            return np.column_stack(sums) / totals[:, None]
        from scipy.sparse import csc_array

        shares = (1 if pull is None else pull) / totals[self.labels]
        starts = np.arange(len(shares) + 1)
        return csc_array((shares, self.labels, starts), (len(totals), len(shares))) @ values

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


def _from_points(X: Matrix, members: Members, metric: Metric) -> tuple[Matrix, Int64s, Doubles]:
    labels, places = members.labels, np.arange(len(members.rows))
    if metric.compiled and metric.measures_from_mean and not is_sparse(X):
        centres = np.ascontiguousarray(metric.compiled.centres(X, labels, members.average))
        distances = metric.paired(centres, labels, X, places)
        return centres, members.first_lowest(distances), members.extreme(np.maximum, distances)

    from scipy import sparse

    from densescan.search.graphs.inverted import unit_values

    # Here the mean need be no point that the metric can measure from, so the row nearest it serves.
    rows = sparse.csr_array(X if is_sparse(X) else np.nan_to_num(X), dtype=np.float64, copy=True)
    if metric.is_angular:
        rows.data = unit_values(as_sparse_rows(rows))
    centres, entries = sparse.csr_array(members.average(rows)), rows.tocoo()
    centres.sort_indices()
    shared = np.ravel(centres[labels[entries.row], entries.col]) if rows.nnz else np.empty(0)
    nearest = members.first_lowest(
        np.bincount(entries.row, entries.data * (entries.data - 2 * shared), len(places))
    )
    distances = metric.paired(X, nearest[labels], X, places)
    return (
        centres if is_sparse(X) else centres.toarray(),
        nearest,
        members.extreme(np.maximum, distances),
    )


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
        else as_matrix(original.take(members.rows, axis=0), least_rows=0)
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
