"""HDBSCAN's part of a model file or a pickle."""

from typing import Any

import numpy as np

from densescan.algorithms.hierarchy.dendrogram import Dendrogram
from densescan.engine.dbscan import saving as dbscan
from densescan.engine.hdbscan.fit import check_parameters
from densescan.engine.hdbscan.model import MISSING, HdbscanModel
from densescan.engine.packing import (
    pack_matrix,
    pack_parameters,
    require,
    unpack_labels,
    unpack_points,
    unpack_transform,
    whole_numbers,
    with_fitted_metric,
)
from densescan.engine.parameters import HdbscanParameters

_BY_ROW = ("limits", "strengths", "outlier_scores")


def pack(model: HdbscanModel) -> dict[str, Any]:
    return {
        "method": "hdbscan",
        "parameters": pack_parameters(model.parameters),
        "fitted_metric_params": model.settings.metric.params,
        "algorithm": model.algorithm,
        "recall": model.recall,
        "labels": model.labels,
        "points": pack_matrix(model.X),
        "dendrogram": model.dendrogram._asdict(),
        **{name: getattr(model, name) for name in ("kinds", *_BY_ROW)},
        "transform": model.transform and vars(model.transform),
    }


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """It holds the rows as a DBSCAN model does, and all the rest under `hierarchy`."""
    rows, hierarchy = dbscan.unpack(content), content["hierarchy"]
    points = pack_matrix(rows.points(np.arange(len(rows.labels))))
    return content | hierarchy | {"points": points, "dendrogram": hierarchy["line"]}


def unpack(content: dict[str, Any]) -> HdbscanModel:
    content = _from_version_1(content) if "hierarchy" in content else content
    parameters = HdbscanParameters(**content["parameters"])
    settings = with_fitted_metric(
        check_parameters(parameters), parameters, content["fitted_metric_params"]
    )
    labels, dendrogram = unpack_labels(content["labels"]), Dendrogram(**content["dendrogram"])
    n_rows, by_row = len(labels), {name: content[name] for name in _BY_ROW}
    X = unpack_points(content["points"], settings, n_rows)
    require(settings.min_samples <= n_rows == X.shape[0], "labels")
    for values in (dendrogram.gaps, dendrogram.cores, *by_row.values()):
        require(values.dtype == np.float64 and values.shape == (n_rows,), "levels")
    require(dendrogram.rows.dtype == np.int32, "rows")
    require(np.array_equal(np.sort(dendrogram.rows), np.arange(n_rows)), "rows")
    require(np.sum(whole_numbers(content["kinds"], MISSING, 1, "rows") == 0) == n_rows, "rows")
    return HdbscanModel(
        parameters=parameters,
        settings=settings,
        algorithm=str(content["algorithm"]),
        recall=float(content.get("recall", 1)),
        X=X,
        labels=labels,
        core_distances=dendrogram.cores.take(dendrogram.places()),
        dendrogram=dendrogram,
        kinds=content["kinds"],
        transform=unpack_transform(content["transform"], X.shape[1]),
        **by_row,
    )
