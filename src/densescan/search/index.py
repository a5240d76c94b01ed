"""The way into the searches: `build_index` chooses one for the rows and the metric.

Both kinds of index answer the same two queries about other rows X.

- `within(X, eps, pool)` gives blocks of pairs: rows of X, and indexed rows within eps of them.
- `nearest(X, constraints, k, radius, pool)` gives each row's k nearest within the radius.

For a tree, `tree/choice.py` goes on to choose how it is built.
"""

import math

import numpy as np

from densescan.inputs.constraints import NO_CONSTRAINTS, Constraints
from densescan.inputs.points import as_dense, as_sparse, is_sparse
from densescan.metrics.base import CompiledMetric, Metric
from densescan.runtime.arrays import Array, Matrix, frozen, sample_rows
from densescan.runtime.jit.lanes import LANES
from densescan.runtime.threads import ThreadPool
from densescan.search.duplicates import merge_rows
from densescan.search.ivf.effort import measure_effort
from densescan.search.knn.in_graph import GraphIndex
from densescan.search.knn.in_tree import TreeIndex
from densescan.search.method import Method
from densescan.search.tree.plan import Plan, plan_search

Index = TreeIndex | GraphIndex

_WIDE, _PROBE = 128, 32
_AUTO = Method()
_WORTH_PARTS = 4096  # Queries. Fewer are answered before the parts would be ready.


def densified(X: Matrix, metric: Metric) -> Matrix:
    """A sparse matrix that would be no larger dense is searched far faster so."""
    is_full = is_sparse(X) and X.shape[1] <= 2 + 2 * X.nnz / X.shape[0]
    return X.toarray() if is_full and metric.compiled else X


def _is_mostly_zero(X: Array) -> bool:
    """Like counts of words, which an inverted index serves far better than a product."""
    if min(X.shape) < _WIDE:
        return False
    sample = X[sample_rows(len(X), _WIDE)]
    return np.count_nonzero(sample, axis=1).max() < X.shape[1] / 8 and (sample != 0).mean() < 0.03


def _typical_kth_distance(X: Array, metric: CompiledMetric, k: int) -> float:
    """A guess to plan for. It affects only the speed."""
    rows = sample_rows(len(X), min(_PROBE, len(X) // 16 + 2))
    apart = metric.paired(X, rows.repeat(len(rows)), X, np.tile(rows, len(rows)))
    nearest = np.where(apart > 0, apart, np.inf).reshape(len(rows), -1).min(axis=1)
    shrinkage = min(len(rows) * k / len(X), 1) ** (1 / X.shape[1])
    guess = float(np.sort(nearest)[len(rows) // 2]) * shrinkage
    return guess if 0 < guess < math.inf else 1.0


def _gains_from_parts(plan: Plan) -> bool:
    """Where boxes are of no use, parts at least bring a row's few neighbours together."""
    if plan.projection is None or len(plan.constraint_limits):
        return False
    return not plan.projection.boxes_prune and plan.projection.near_share < 1 / LANES


def build_index(
    X: Matrix,
    metric: Metric,
    pool: ThreadPool,
    *,
    eps: float = math.inf,
    k: int = 0,
    constraints: Constraints = NO_CONSTRAINTS,
    method: Method = _AUTO,
    batch_size: int | None = None,
    enough: float = math.inf,
    merge_duplicates: bool = False,
    queries: Matrix | None = None,
) -> Index:
    """`eps`, `k` and `enough` describe the queries to come, and affect only their speed.

    They are the radius, the number of nearest neighbours, and the count at which a range query
    may stop. With `merge_duplicates`, a query may find only the first of identical rows.

    Under "ivf", the index aims at the method's recall for these `queries`, by default its own rows.
    """
    X, (algorithm, recall) = densified(X, metric), method
    few_queries = queries is not None and queries.shape[0] < _WORTH_PARTS
    if algorithm == "hnsw" or (algorithm == "ivf" and (recall == 1 or few_queries)):
        algorithm = "auto"
    compiled = metric.compiled_for(X)
    if compiled is None or is_sparse(X):
        return GraphIndex(X, metric, constraints, eps)
    if algorithm == "auto" and not k and metric.takes_sparse and _is_mostly_zero(X):
        return GraphIndex(as_sparse(X), metric, constraints, eps)
    # A huge eps says nothing about how far the nearest rows are.
    radius = min(eps, _typical_kth_distance(X, compiled, k)) if k else eps
    unbounded = eps == math.inf
    if algorithm in ("auto", "brute") and compiled.prefers_all_pairs(X, radius, unbounded):
        # In column order, so that `matrix` can read many rows' cells with one load.
        return GraphIndex(np.asfortranarray(X, np.float64), metric, constraints, eps)
    nearest = k if unbounded else 0
    plan = plan_search(X, constraints, compiled, radius, algorithm, batch_size, nearest, enough)
    in_parts = algorithm == "ivf" or (_gains_from_parts(plan) and len(X) >= _WORTH_PARTS)
    merged = None
    if merge_duplicates:
        merged = merge_rows(X, compiled.zero_rows(X, 0.0), constraints, k, pool)
    index = TreeIndex(frozen(X), constraints, plan, pool, merged, in_parts)
    if algorithm == "ivf" and index.index.parts:
        asking = index.targets if queries is None else as_dense(queries)
        index.effort = measure_effort(index, asking, index.constraints, eps, k, recall, pool)
    return index
