"""DBSCAN's part of a model file or a pickle."""

import dataclasses
from typing import Any

import numpy as np

from densescan.engine.dbscan.fit import time_span
from densescan.engine.dbscan.model import DbscanModel
from densescan.engine.packing import (
    pack_matrix,
    pack_parameters,
    require,
    unpack_labels,
    unpack_matrix,
    unpack_parameters,
    unpack_points,
    unpack_transform,
    whole_numbers,
    with_fitted_metric,
)
from densescan.engine.parameters import DbscanParameters
from densescan.engine.settings import check_settings
from densescan.engine.summary import cluster_facts
from densescan.inputs.constraints import (
    NO_CONSTRAINTS,
    WHOLE_RANGE,
    Constraints,
    ConstraintScheme,
    saved_scheme,
)
from densescan.inputs.group_keys import pack_keys
from densescan.inputs.parameters import positive_number
from densescan.inputs.points import check_weights
from densescan.runtime.arrays import Int64s


def _pack_rows(model: DbscanModel) -> dict[str, Any]:
    model.check_has_rows("keep_rows=True")
    return {
        "core_points": pack_matrix(model.core_points),
        "other_points": pack_matrix(model.other_points),
        "weights": model.weights,
        "sides": model.constraints._asdict(),
        "side_scheme": _pack_scheme(model.scheme),
    }


def _pack_cores(model: DbscanModel) -> dict[str, Any]:
    """What `predict` and `summary` need. Of any other row, only the label is told."""
    facts, scheme = dict(cluster_facts(model, model.labels)), model.scheme
    cores, constraints = model.core_points, model.constraints.subset(model.core_rows)
    if "centre" in facts:
        facts["centre"] = pack_matrix(facts["centre"])
    if scheme.group_keys is not None:
        kept, constraints.values[-1] = np.unique(
            constraints.values[-1].astype(np.int64), return_inverse=True
        )
        scheme = dataclasses.replace(scheme, group_keys=scheme.group_keys[kept])
        facts["group"] = kept.searchsorted(facts["group"])
    if model.settings.metric.is_precomputed:
        from scipy.sparse import csr_array

        cores = csr_array(cores.shape)  # They would locate every row, and `predict` reads none.
    return {
        "core_points": pack_matrix(cores),
        "sides": constraints._asdict(),
        "side_scheme": _pack_scheme(scheme),
        "summary": facts,
    }


def _pack_scheme(scheme: ConstraintScheme) -> dict[str, Any]:
    keys = scheme.group_keys
    return vars(scheme) | {"group_keys": None if keys is None else pack_keys(keys)}


def pack(model: DbscanModel, keep_rows: bool) -> dict[str, Any]:
    return {
        "method": "dbscan",
        "parameters": pack_parameters(model.parameters),
        "fitted_metric_params": model.settings.metric.params,
        "eps": model.eps,
        "algorithm": model.algorithm,
        "recall": model.recall,
        "labels": model.on_host().labels,
        "core_rows": model.core_rows,
        **(_pack_rows(model) if keep_rows else _pack_cores(model)),
        "transform": model.transform and vars(model.transform),
    }


def _unpack_constraints(
    content: dict[str, Any], span: float | np.timedelta64 | None, n_rows: int
) -> tuple[Constraints, ConstraintScheme]:
    constraints = Constraints(**content["sides"])
    scheme = saved_scheme(content["side_scheme"], span)
    count = (scheme.time_type is not None) + (scheme.group_keys is not None)
    if count == 0:
        return NO_CONSTRAINTS, scheme
    dtype = np.float64 if scheme.time_type in (None, "f8") else np.int64
    for array, shape in zip(constraints, ((count, n_rows), (count,)), strict=True):
        require(array.shape == shape and array.dtype == dtype, "times or groups")
    bound = np.inf if dtype is np.float64 else WHOLE_RANGE
    require(((-bound < constraints.values) & (constraints.values < bound)).all(), "times")
    if scheme.group_keys is not None:
        whole_numbers(constraints.values[-1].astype(np.int64), 0, len(scheme.group_keys), "groups")
    return constraints, scheme


def _unpack_facts(
    facts: dict[str, Any], labels: Int64s, constraints: Constraints, scheme: ConstraintScheme
) -> dict[str, Any]:
    count = labels.max(initial=-1) + 1
    require({"cluster", "size", "core", "representative", "extent"} <= set(facts), "summary")
    if "centre" in facts:
        facts["centre"] = unpack_matrix(facts["centre"])
    for name, values in facts.items():
        require(values.shape[0] == count and (values.ndim == 1 or name == "centre"), "summary")
    if scheme.group_keys is not None:
        whole_numbers(facts["group"], 0, len(scheme.group_keys), "groups")
    if scheme.time_type is not None:
        require(facts["start"].dtype == facts["end"].dtype == constraints.values.dtype, "times")
    return facts


def unpack(content: dict[str, Any]) -> DbscanModel:
    parameters = DbscanParameters(**unpack_parameters(content["parameters"]))
    settings = with_fitted_metric(
        check_settings(parameters), parameters, content["fitted_metric_params"]
    )
    labels, whole = unpack_labels(content["labels"]), "summary" not in content
    n_rows = len(labels)
    cores = unpack_points(content["core_points"], settings, n_rows)
    others = unpack_points(content["other_points"], settings, n_rows) if whole else cores[:0]
    require(cores.shape[1] == others.shape[1] and type(cores) is type(others), "points")
    require(cores.dtype == others.dtype, "points")
    require(cores.shape[0] + others.shape[0] == n_rows or not whole, "labels")
    core_rows = whole_numbers(content["core_rows"], 0, n_rows, "core rows")
    require(len(core_rows) == cores.shape[0] and (np.diff(core_rows) > 0).all(), "core rows")
    n_saved = n_rows if whole else len(core_rows)
    constraints, scheme = _unpack_constraints(content, time_span(parameters), n_saved)
    if not whole and len(constraints.limits):
        values = np.zeros((len(constraints.limits), n_rows), constraints.values.dtype)
        values[:, core_rows] = constraints.values
        constraints = Constraints(values, constraints.limits)
    return DbscanModel(
        parameters=parameters,
        settings=settings,
        eps=positive_number("eps", content["eps"]),
        algorithm=str(content["algorithm"]),
        recall=float(content.get("recall", 1)),
        labels=labels,
        core_rows=core_rows,
        core_points=cores,
        other_points=others,
        weights=check_weights(content["weights"], n_rows) if whole else None,
        constraints=constraints,
        scheme=scheme,
        transform=unpack_transform(content["transform"], cores.shape[1]),
        saved_summary=None
        if whole
        else _unpack_facts(content["summary"], labels, constraints, scheme),
    )
