"""From the user's `metric`, `p`, `metric_params` and `periodic` to a metric."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from densescan.inputs.parameters import ParameterError, box_sides, positive_number
from densescan.metrics.angular import Correlation, Cosine
from densescan.metrics.base import Metric
from densescan.metrics.external import Pairwise, Precomputed, scikit_learn_names
from densescan.metrics.jaccard import Jaccard
from densescan.metrics.mahalanobis import Mahalanobis
from densescan.metrics.minkowski import Minkowski
from densescan.metrics.sphere import Geo, Haversine
from densescan.metrics.termwise import Canberra, Hamming
from densescan.runtime.warn import warn

_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}
# Each one's power, and the metric_params that it takes.
_MINKOWSKI_FAMILY = {
    "euclidean": (2.0, {"w"}),
    "sqeuclidean": (2.0, {"w"}),
    "seuclidean": (2.0, {"V"}),
    "manhattan": (1.0, {"w"}),
    "chebyshev": (math.inf, set()),
    "minkowski": (None, {"p", "w"}),
}
_OTHERS = {
    "cosine": Cosine,
    "correlation": Correlation,
    "haversine": Haversine,
    "geo": Geo,
    "jaccard": Jaccard,
    "hamming": Hamming,
    "canberra": Canberra,
    "precomputed": Precomputed,
}
_WEIGHTED_BY_SCIPY = ("chebyshev", "correlation", "jaccard", "hamming", "canberra")


def _power(p: object, params: dict[str, Any]) -> float:
    if "p" in params and p not in (None, params["p"]):
        warn(
            "Parameter p is found in metric_params. The corresponding parameter from __init__ "
            f"is ignored. Using p={params['p']}, not p={p}.",
            SyntaxWarning,
        )
    given = params.get("p", 2 if p is None else p)
    if given == math.inf:
        raise ParameterError("p must be finite. For p=inf use metric 'chebyshev'.")
    if positive_number("p", given) < 1:
        raise ParameterError(
            f"p must be at least 1, below which it gives no metric, but is {given}."
        )
    return float(given)


def make_metric(
    metric: object, p: object = None, metric_params: object = None, periodic: object = None
) -> Metric:
    if not isinstance(metric_params, Mapping | None):
        raise ParameterError(f"metric_params must be a dict or None, but is {metric_params!r}.")
    params = dict(metric_params or {})
    if callable(metric):
        return Pairwise(metric, params)
    name = _ALIASES.get(metric, metric) if isinstance(metric, str) else repr(metric)
    if name in _WEIGHTED_BY_SCIPY and "w" in params:
        return Pairwise(name, params)
    if name == "mahalanobis":  # It leaves other metric_params to SciPy.
        return Mahalanobis(name, params)
    if name not in _MINKOWSKI_FAMILY and name not in _OTHERS:
        if name in scikit_learn_names():
            return Pairwise(name, params)
        raise ParameterError(
            f"metric {metric!r} is unknown. Use {', '.join([*_MINKOWSKI_FAMILY, *_OTHERS])}, "
            "mahalanobis, another name that scikit-learn takes, or a function of two rows."
        )
    power, known = _MINKOWSKI_FAMILY.get(name, (None, set()))
    known = {"max_distance"} if name == "precomputed" else known
    if unknown := [key for key in params if key not in known]:
        takes = f"only {sorted(known)}" if known else "none"
        raise ParameterError(f"metric_params has {unknown}, but metric {name!r} takes {takes}.")
    if name in _OTHERS:
        return _OTHERS[name](name, params)
    periods = np.empty(0) if periodic is None else box_sides(periodic)
    return Minkowski(name, params, power or _power(p, params), periods)
