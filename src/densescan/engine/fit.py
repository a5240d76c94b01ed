"""One DBSCAN fit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from densescan.algorithms.dbscan import name_points
from densescan.algorithms.duplicates import find_originals
from densescan.algorithms.naming import NOISE, number_clusters
from densescan.algorithms.weights import Parts, split_weights
from densescan.inputs.parameters import one_of, positive_integer, thread_count
from densescan.inputs.points import check_points, check_weights
from densescan.metrics.catalogue import Metric, find_metric
from densescan.runtime.arrays import Array, Doubles, Int32s, Int64s
from densescan.runtime.lanes import LANES
from densescan.runtime.threads import Team
from densescan.search.plan import plan_search

ALGORITHMS = ("auto", "grid", "kd_tree", "r_tree", "ball_tree", "brute")


@dataclass(frozen=True)
class Settings:
    eps: float
    min_samples: int
    metric: Metric
    algorithm: str
    n_jobs: int | None
    batch_size: int | None


@dataclass(frozen=True)
class Clustering:
    labels: Int64s
    core_rows: Int64s
    core_points: Array
    algorithm: str


def check_settings(
    eps: object,
    min_samples: object,
    metric: object = "euclidean",
    algorithm: object = "auto",
    n_jobs: object = None,
    batch_size: object = None,
) -> Settings:
    found = find_metric(metric)
    return Settings(
        found.check_eps(eps),
        positive_integer("min_samples", min_samples),
        found,
        one_of("algorithm", algorithm, ALGORITHMS),
        thread_count(n_jobs),
        None if batch_size is None else positive_integer("batch_size", batch_size),
    )


def _search_and_name(
    X: Array, weights: Parts | None, settings: Settings, team: Team
) -> tuple[Int32s, str]:
    search, algorithm = plan_search(
        X, settings.metric, settings.eps, settings.algorithm, settings.batch_size, team
    )
    return name_points(search, len(X), weights, float(settings.min_samples), team), algorithm


def _name_rows(
    X: Array, weights: Doubles | None, settings: Settings, team: Team
) -> tuple[Int32s, str]:
    """Search only the rows that need it: not copies, nor rows that are nobody's neighbour."""
    parts = None if weights is None else split_weights(weights)
    isolated = settings.metric.isolated_rows(X, settings.eps, team)
    originals = find_originals(X, team)
    if originals is None and len(isolated) == 0:
        return _search_and_name(X, parts, settings, team)

    rows = np.arange(len(X))
    originals = rows if originals is None else originals
    originals[isolated] = isolated
    searched = originals == rows
    searched[isolated] = False
    kept = np.flatnonzero(searched)
    by_row = np.full(-(-len(X) // LANES) * LANES, NOISE, np.int32)
    own_weights = np.ones(len(isolated)) if weights is None else weights[isolated]
    heavy = isolated[own_weights >= settings.min_samples]
    by_row[heavy] = heavy
    if len(kept) == 0:
        return by_row, "brute"

    merged: list[Array] = [np.bincount(originals, part)[kept] * 1.0 for part in parts or (None,)]
    names, algorithm = _search_and_name(_copy_rows(X, kept, team), merged, settings, team)
    clustered = np.flatnonzero(names != NOISE)
    complement = names[clustered] >> 31
    by_row[kept[clustered]] = kept[names[clustered] ^ complement] ^ complement
    by_row[: len(X)] = by_row.take(originals)
    return by_row, algorithm


def _copy_rows(X: Array, rows: Int64s, team: Team) -> Array:
    copy = np.empty((len(rows), X.shape[1]), X.dtype)

    def take(start: int, stop: int) -> None:
        X.take(rows[start:stop], axis=0, out=copy[start:stop], mode="clip")  # Unbuffered.

    team.split(take, len(rows), 1 + X.shape[1] / 2)
    return copy


def fit_dbscan(
    X: ArrayLike, settings: Settings, sample_weight: ArrayLike | None = None
) -> Clustering:
    with Team(settings.n_jobs) as team:
        points = check_points(X, team)
        settings.metric.check_points(points)
        weights = check_weights(sample_weight, len(points))
        by_row, algorithm = _name_rows(points, weights, settings, team)
        labels, core_rows = number_clusters(by_row, team)
        core_points = _copy_rows(points, core_rows, team)
    return Clustering(labels[: len(points)], core_rows, core_points, algorithm)
