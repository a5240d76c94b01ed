"""What goes with what, on the CPU, the GPU and Dask, in the library and in the command.

A test compares the table in docs/reference.md with this one.
"""

import enum
from collections.abc import Callable, Mapping

from densescan.inputs.parameters import ParameterError
from densescan.metrics.base import Metric
from densescan.metrics.catalogue import make_metric


class Feature(enum.StrEnum):
    """Each value is the library's name for the feature, in a message."""

    HDBSCAN = "HDBSCAN"
    OPTICS = "OPTICS"
    CHOOSING_EPS = "choosing eps"
    KNN = "knn"
    DEDUPLICATE = "deduplicate"
    STREAM = "A stream"
    GPU = "The GPU"
    DASK = "Dask"
    IVF = "algorithm='ivf'"
    HNSW = "algorithm='hnsw'"
    PERIODIC = "periodic"
    SPARSE = "sparse input"
    TIMES = "times"
    GROUPS = "groups"
    WEIGHTS = "weights"
    NEGATIVE_WEIGHTS = "negative weights"
    SAVING = "saving a model"
    LOCAL_STEPS = "the command's steps before and after the fit"


F = Feature
_NOT_WITH_CORE_DISTANCES = (F.HNSW, F.PERIODIC, F.TIMES, F.GROUPS, F.WEIGHTS)
_FROM_CORE_DISTANCES = (F.HDBSCAN, F.OPTICS, F.CHOOSING_EPS)
CONFLICTS = {
    F.HDBSCAN: _NOT_WITH_CORE_DISTANCES,
    F.OPTICS: (*_NOT_WITH_CORE_DISTANCES, F.IVF, F.SAVING),
    F.KNN: (F.HNSW,),
    F.DEDUPLICATE: (F.IVF, F.HNSW),
    F.CHOOSING_EPS: _NOT_WITH_CORE_DISTANCES,
    F.STREAM: (F.NEGATIVE_WEIGHTS,),
    F.GPU: (*_FROM_CORE_DISTANCES, F.DASK, F.IVF, F.HNSW, F.PERIODIC, F.SPARSE, F.TIMES, F.GROUPS),
    F.DASK: (*_FROM_CORE_DISTANCES, F.IVF, F.TIMES, F.GROUPS, F.SAVING, F.LOCAL_STEPS),
    F.IVF: (F.SPARSE, F.NEGATIVE_WEIGHTS),
    F.HNSW: (F.SPARSE, F.TIMES, F.GROUPS, F.NEGATIVE_WEIGHTS),
    F.PERIODIC: (F.SPARSE,),
}
# Streams, the GPU and Dask never have all rows on one host, to estimate a parameter from.
TAKES_METRIC: dict[Feature, Callable[[Metric], bool]] = {
    F.STREAM: lambda metric: metric.compiled is not None and not metric.needs_fit,
    F.GPU: lambda metric: metric.runs_on_gpu and not metric.needs_fit,
    F.DASK: lambda metric: metric.compiled is not None and not metric.needs_fit,
    F.IVF: lambda metric: metric.embeds_euclidean,
    F.HNSW: lambda metric: metric.embeds_euclidean,
    F.PERIODIC: lambda metric: metric.takes_periodic,
    F.SPARSE: lambda metric: metric.takes_sparse,
}

# Each feature is True if it is in use, or else what to call it in a message, such as "--by".
InUse = Mapping[Feature, bool | str]


def _refused_metric(metric: Metric, feature: Feature) -> str:
    """Its name, and whether other `metric_params` would do."""
    name = f"metric {metric.name!r}"
    if metric.needs_fit and metric.compiled and feature in (F.STREAM, F.GPU):
        return f"{name} without metric_params"
    if metric.params and not metric.runs_python and TAKES_METRIC[feature](make_metric(metric.name)):
        return f"{name} with metric_params"
    return name


def check_support(metric: Metric, features: InUse) -> None:
    names = {key: str(key if name is True else name) for key, name in features.items() if name}
    for feature, name in names.items():
        clashes = [names[other] for other in CONFLICTS.get(feature, ()) if other in names]
        if feature in TAKES_METRIC and not TAKES_METRIC[feature](metric):
            clashes.append(_refused_metric(metric, feature))
        if clashes:
            lacks_eps = names.get(F.CHOOSING_EPS) in (name, clashes[0])
            advice = "Give eps (--eps)" if lacks_eps else "Drop one of the two"
            raise ParameterError(f"{name} does not go with {clashes[0]}. {advice}.")
