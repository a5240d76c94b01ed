"""Model files. docs/reference.md describes the format."""

import dataclasses
import os
from typing import Any

import numpy as np

from densescan import __version__
from densescan.algorithms.dendrogram import Dendrogram
from densescan.engine import hdbscan
from densescan.engine.checks import check_values
from densescan.engine.clustering import Clustering, Hierarchy
from densescan.engine.settings import DEFAULTS, SPARSE, Settings, check_combination, check_settings
from densescan.engine.streams.stream import Stream
from densescan.engine.summary import cluster_facts
from densescan.engine.transform import Transform
from densescan.inputs.group_keys import pack_keys
from densescan.inputs.parameters import boolean, positive_number
from densescan.inputs.points import as_matrix, check_weights, is_sparse
from densescan.inputs.sides import NO_SIDES, WHOLE_RANGE, Sides, SideScheme, saved_scheme
from densescan.metrics.catalogue import make_metric
from densescan.metrics.external import Precomputed
from densescan.runtime.archive import read_archive, write_archive
from densescan.runtime.arrays import Array, Int64s, Matrix
from densescan.runtime.threads import Team

KIND, VERSION = "densescan model", 2
_HEADER = {"format": KIND, "version": VERSION, "written_by": __version__}
_BY_ROW = ("limits", "strengths", "outlier_scores")


def _pack_matrix(X: Matrix) -> object:
    if not is_sparse(X):
        return X
    return {"values": X.data, "columns": X.indices, "starts": X.indptr, "shape": X.shape}


def _unpack_matrix(packed: Any) -> Matrix:
    if isinstance(packed, dict):
        from scipy.sparse import csr_array

        arrays = packed["values"], packed["columns"], packed["starts"]
        packed = csr_array(arrays, tuple(packed["shape"]))
    return as_matrix(packed, least_rows=0)


def _pack_hierarchy(hierarchy: Hierarchy) -> dict[str, Any]:
    names = ("parameters", "kinds", *_BY_ROW)
    return {name: getattr(hierarchy, name) for name in names} | {"line": hierarchy.line._asdict()}


def _pack_rows(model: Clustering) -> dict[str, Any]:
    model.check_has_rows("keep_rows=True")
    return {
        "core_points": _pack_matrix(model.core_points),
        "other_points": _pack_matrix(model.other_points),
        "weights": model.weights,
        "sides": model.sides._asdict(),
        "side_scheme": _pack_scheme(model.scheme),
    }


def _pack_cores(model: Clustering) -> dict[str, Any]:
    """What `predict` and `summary` need. Of any other row, only the label is told."""
    facts, scheme = dict(cluster_facts(model, model.labels)), model.scheme
    cores, sides = model.core_points, model.sides.subset(model.core_rows)
    if "centre" in facts:
        facts["centre"] = _pack_matrix(facts["centre"])
    if scheme.group_keys is not None:
        kept, sides.values[-1] = np.unique(sides.values[-1].astype(np.int64), return_inverse=True)
        scheme = dataclasses.replace(scheme, group_keys=scheme.group_keys[kept])
        facts["group"] = kept.searchsorted(facts["group"])
    if isinstance(model.settings.metric, Precomputed):
        from scipy.sparse import csr_array

        cores = csr_array(cores.shape)  # They would locate every row, and `predict` reads none.
    return {
        "core_points": _pack_matrix(cores),
        "sides": sides._asdict(),
        "side_scheme": _pack_scheme(scheme),
        "summary": facts,
    }


def _pack_scheme(scheme: SideScheme) -> dict[str, Any]:
    keys = scheme.group_keys
    return vars(scheme) | {"group_keys": None if keys is None else pack_keys(keys)}


def save_model(
    path: str | os.PathLike[str],
    model: Clustering,
    features: dict[str, Any],
    keep_rows: bool = False,
) -> None:
    """`features` says which columns X, the times and the groups came from.

    Rows that are not core are written only with `keep_rows`, or for HDBSCAN, which needs them.
    """
    settings, keep_rows = model.settings, boolean("keep_rows", keep_rows)
    if callable(settings.given["metric"]) or settings.metric.name == "pyfunc":
        raise TypeError(
            "A model file holds no code, so a callable metric cannot be saved. Use pickle."
        )
    parameters = dict(settings.given)
    if isinstance(settings.time_eps, np.timedelta64) and not isinstance(
        parameters["time_eps"], str
    ):
        parameters["time_eps"] = settings.time_eps
    content = {
        **_HEADER,
        "method": "hdbscan" if model.hierarchy else "dbscan",
        "eps": settings.eps,
        "hierarchy": model.hierarchy and _pack_hierarchy(model.hierarchy),
        "parameters": parameters,
        "fitted_metric_params": settings.metric.params,
        "algorithm": model.algorithm,
        "labels": model.labels,
        "core_rows": model.core_rows,
        **(_pack_rows(model) if keep_rows or model.hierarchy else _pack_cores(model)),
        "features": features,
        "transform": model.transform and vars(model.transform),
    }
    write_archive(path, content)


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"its {what} do not fit the rest")


def _whole_numbers(values: Array, low: int, high: int, what: str) -> Array:
    _require(values.dtype == np.int64 and values.ndim == 1, what)
    _require(values.min(initial=low) >= low and values.max(initial=low - 1) < high, what)
    return values


def _unpack_sides(
    content: dict[str, Any], settings: Settings, n_rows: int
) -> tuple[Sides, SideScheme]:
    sides = Sides(**content["sides"])
    scheme = saved_scheme(content["side_scheme"], settings.time_eps)
    count = (scheme.time_type is not None) + (scheme.group_keys is not None)
    if count == 0:
        return NO_SIDES, scheme
    dtype = np.float64 if scheme.time_type in (None, "f8") else np.int64
    for array, shape in zip(sides, ((count, n_rows), (count,)), strict=True):
        _require(array.shape == shape and array.dtype == dtype, "times or groups")
    bound = np.inf if dtype is np.float64 else WHOLE_RANGE
    _require(((-bound < sides.values) & (sides.values < bound)).all(), "times")
    if scheme.group_keys is not None:
        _whole_numbers(sides.values[-1].astype(np.int64), 0, len(scheme.group_keys), "groups")
    return sides, scheme


def _unpack_hierarchy(packed: dict[str, Any], n_rows: int) -> Hierarchy:
    packed["line"] = Dendrogram(**packed["line"])
    hierarchy = Hierarchy(**packed)
    line = hierarchy.line
    hdbscan.check_parameters({name: hierarchy.parameters[name] for name in hdbscan.DEFAULTS})
    for values in (line.gaps, line.cores, *(packed[name] for name in _BY_ROW)):
        _require(values.dtype == np.float64 and values.shape == (n_rows,), "levels")
    _require(
        line.rows.dtype == np.int32 and np.array_equal(np.sort(line.rows), np.arange(n_rows)),
        "rows",
    )
    _require(np.sum(_whole_numbers(hierarchy.kinds, -3, 1, "rows") == 0) == n_rows, "rows")
    return hierarchy


def _unpack_facts(
    facts: dict[str, Any], labels: Int64s, sides: Sides, scheme: SideScheme
) -> dict[str, Any]:
    count = labels.max(initial=-1) + 1
    _require({"cluster", "size", "core", "representative", "extent"} <= set(facts), "summary")
    if "centre" in facts:
        facts["centre"] = _unpack_matrix(facts["centre"])
    for name, values in facts.items():
        _require(values.shape[0] == count and (values.ndim == 1 or name == "centre"), "summary")
    if scheme.group_keys is not None:
        _whole_numbers(facts["group"], 0, len(scheme.group_keys), "groups")
    if scheme.time_type is not None:
        _require(facts["start"].dtype == facts["end"].dtype == sides.values.dtype, "times")
    return facts


def _unpack(content: dict[str, Any]) -> Clustering:
    """Kernels trust their arrays, so everything is checked."""
    given = {name: content["parameters"][name] for name in DEFAULTS}
    if isinstance(given["time_eps"], np.ndarray):
        given["time_eps"] = given["time_eps"][()]
    metric = make_metric(
        given["metric"], given["p"], content["fitted_metric_params"], given["periodic"]
    )
    settings = dataclasses.replace(
        check_settings(**given), metric=metric, eps=positive_number("eps", content["eps"])
    )
    cores, whole = _unpack_matrix(content["core_points"]), "summary" not in content
    others = _unpack_matrix(content["other_points"]) if whole else cores[:0]
    n_rows = cores.shape[0] + others.shape[0] if whole else len(content["labels"])
    _require(cores.shape[1] == others.shape[1] and type(cores) is type(others), "points")
    _require(cores.shape[1] == n_rows or not isinstance(metric, Precomputed), "distances")
    check_combination(settings, *[SPARSE] * is_sparse(cores))
    with Team(settings.n_jobs) as team:
        for points in (cores, others):
            check_values(points, metric, team)
    labels = _whole_numbers(content["labels"], -1, n_rows, "labels")
    _require(len(labels) == n_rows and np.bincount(labels + 1)[1:].all(), "labels")
    core_rows = _whole_numbers(content["core_rows"], 0, n_rows, "core rows")
    _require(len(core_rows) == cores.shape[0] and (np.diff(core_rows) > 0).all(), "core rows")
    weights = check_weights(content["weights"], n_rows) if whole else None
    sides, scheme = _unpack_sides(content, settings, n_rows if whole else len(core_rows))
    if not whole and len(sides.limits):
        values = np.zeros((len(sides.limits), n_rows), sides.values.dtype)
        values[:, core_rows] = sides.values
        sides = Sides(values, sides.limits)
    algorithm = str(content["algorithm"])
    transform = content["transform"] and Transform(**content["transform"])
    hierarchy = content["hierarchy"] and _unpack_hierarchy(content["hierarchy"], n_rows)
    _require(not hierarchy or (whole and settings.min_samples <= n_rows), "parameters")
    if transform:
        _require(
            transform.apply(np.zeros((1, len(transform.offsets)))).shape[1] == cores.shape[1],
            "scaling and PCA",
        )
    return Clustering(
        settings,
        algorithm,
        labels,
        core_rows,
        cores,
        others,
        weights,
        sides,
        scheme,
        transform,
        hierarchy,
        cluster_facts=None if whole else _unpack_facts(content["summary"], labels, sides, scheme),
    )


def save_stream(path: str | os.PathLike[str], stream: Stream, features: dict[str, Any]) -> None:
    write_archive(path, _HEADER | {"method": "stream", "features": features} | stream.content())


def load_file(path: str | os.PathLike[str]) -> tuple[Clustering | Stream, dict[str, Any]]:
    content = read_archive(path, KIND, VERSION)
    try:
        saved = Stream.resume(content) if content["method"] == "stream" else _unpack(content)
        features = dict(content["features"])
        for names in (
            features.get("names", []),
            features.get("by") or [],
            [features.get("time") or ""],
        ):
            _require(type(names) is list and set(map(type, names)) <= {str}, "column names")
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise ValueError(f"{path} is a damaged {KIND}: {error}") from None
    return saved, features
