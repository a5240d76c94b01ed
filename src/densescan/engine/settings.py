"""A fit's parameters, checked, and the table of what goes with what."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from densescan.inputs.parameters import (
    ParameterError,
    duration,
    one_of,
    positive_integer,
    positive_number,
    thread_count,
)
from densescan.metrics.base import CompiledMetric, Metric
from densescan.metrics.catalogue import make_metric
from densescan.metrics.external import Precomputed
from densescan.metrics.minkowski import Minkowski
from densescan.metrics.norms import SquareNorm

ALGORITHMS = ("auto", "grid", "kd_tree", "r_tree", "ball_tree", "brute", "hnsw")

DEFAULTS: dict[str, Any] = {
    "eps": 0.5,
    "min_samples": 5,
    "metric": "euclidean",
    "metric_params": None,
    "algorithm": "auto",
    "leaf_size": 30,
    "p": None,
    "n_jobs": None,
    "batch_size": None,
    "periodic": None,
    "time_eps": None,
    "verbose": False,
}

HNSW, PERIODIC, SPARSE = "algorithm='hnsw'", "periodic", "sparse input"
TIMES, GROUPS, NEGATIVE = "times", "groups", "negative weights"
WEIGHTS, RANKING = "weights", "HDBSCAN, OPTICS or choosing eps"
STREAM, GPU = "A stream", "The GPU"
CONFLICTS = {
    HNSW: (SPARSE, TIMES, GROUPS, NEGATIVE),
    PERIODIC: (SPARSE,),
    GPU: (HNSW, PERIODIC, SPARSE, TIMES, GROUPS, RANKING),
    RANKING: (HNSW, PERIODIC, TIMES, GROUPS, WEIGHTS),
}


@dataclass(frozen=True)
class Settings:
    given: dict[str, Any]  # As the user gave them.
    eps: float  # NaN until "auto" has been chosen.
    min_samples: int
    metric: Metric
    algorithm: str
    n_jobs: int | None
    batch_size: int | None
    time_eps: float | np.timedelta64 | None
    verbose: bool


def _serves(metric: Metric, option: str) -> bool:
    if option == HNSW:
        return isinstance(metric, CompiledMetric) and isinstance(metric.norm, SquareNorm)
    if option in (STREAM, GPU):  # Nor may the metric depend on statistics of the data.
        return isinstance(metric, CompiledMetric) and (
            metric.name != "seuclidean" or bool(metric.params)
        )
    if option == PERIODIC:
        return isinstance(metric, Minkowski)
    if option == SPARSE:
        compiled = isinstance(metric, CompiledMetric) and metric.takes_sparse
        return compiled or isinstance(metric, Precomputed) or metric.name == "callable"
    return True


def check_combination(settings: Settings, *in_use: str) -> None:
    """`in_use` names what the data brings, beyond what the settings say."""
    own = {HNSW: settings.algorithm == "hnsw", PERIODIC: settings.given["periodic"] is not None}
    options = [*(option for option, used in own.items() if used), *in_use]
    for option in options:
        clashes = [other for other in CONFLICTS.get(option, ()) if other in options]
        if not _serves(settings.metric, option):
            metric = settings.metric
            unfitted = " without V in metric_params" * (metric.name == "seuclidean")
            detail = " with metric_params" if metric.params else unfitted * (option != SPARSE)
            clashes.append(f"metric {metric.name!r}{detail}")
        if clashes:
            raise ParameterError(f"{option} does not go with {clashes[0]}. Drop one of the two.")


def check_settings(ranking: bool = False, **parameters: Any) -> Settings:
    """`ranking` is for the jobs that start from core distances."""
    given = DEFAULTS | parameters
    metric = make_metric(given["metric"], given["p"], given["metric_params"], given["periodic"])
    positive_integer("leaf_size", given["leaf_size"])
    if given["p"] is not None:
        positive_number("p", given["p"])
    automatic = isinstance(given["eps"], str) and given["eps"] == "auto"
    batch_size, time_eps = given["batch_size"], given["time_eps"]
    settings = Settings(
        given,
        math.nan if automatic else metric.check_eps(given["eps"]),
        positive_integer("min_samples", given["min_samples"]),
        metric,
        one_of("algorithm", given["algorithm"], ALGORITHMS),
        thread_count(given["n_jobs"]),
        None if batch_size is None else positive_integer("batch_size", batch_size),
        None if time_eps is None else duration("time_eps", time_eps),
        bool(given["verbose"]),
    )
    check_combination(settings, *[RANKING] * (ranking or automatic))
    return settings
