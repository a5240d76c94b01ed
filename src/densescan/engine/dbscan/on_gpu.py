"""Fit and predict on a GPU. Importing this module loads torch and Triton."""

from contextlib import AbstractContextManager
from typing import Any, cast

from densescan.engine.checks import check_values, check_width
from densescan.engine.dbscan.model import DbscanModel
from densescan.engine.parameters import DbscanParameters
from densescan.engine.settings import Settings
from densescan.gpu.dbscan.fit import find_clusters
from densescan.gpu.dbscan.predict import CoreIndex
from densescan.gpu.device import Device, open_device
from densescan.gpu.inputs import as_tensor, check_cells, device_matrix, device_weights, sample_of
from densescan.gpu.matrices import take_rows
from densescan.gpu.search.filters import choose_filter
from densescan.inputs.devices import gpu_number, is_on_gpu, same_kind
from densescan.inputs.points import as_queries
from densescan.metrics.base import CompiledMetric
from densescan.runtime.arrays import Array


def _open(name: str, X: Any, settings: Settings) -> AbstractContextManager[Device]:
    return open_device(name, gpu_number(X), settings.batch_size, settings.verbose)


def check_available(name: str) -> None:
    with open_device(name, None, None, False):
        pass


def _checked_sample(points: Any, settings: Settings, device: Device) -> Array:
    sample, magnitudes = sample_of(points, device)
    with settings.pool() as pool:
        check_cells(points, magnitudes, lambda cells: check_values(cells, settings.metric, pool))
    return sample


def fit_on_gpu(
    X: Any,
    parameters: DbscanParameters,
    settings: Settings,
    eps: float,
    sample_weight: Any,
    name: str,
) -> DbscanModel:
    """The model's arrays are of X's kind."""
    with _open(name, X, settings) as device:
        points = device_matrix(X, device)
        weights = device_weights(sample_weight, len(points), device)
        sample, metric = _checked_sample(points, settings, device), settings.metric.compiled
        assert metric
        filter = choose_filter(sample, metric, eps, settings.algorithm, device)
        found = find_clusters(points, sample, weights, filter, settings.min_samples, device)
        return DbscanModel(
            parameters=parameters,
            settings=settings,
            eps=eps,
            algorithm=filter.algorithm,
            labels=same_kind(found.labels, X),
            core_rows=same_kind(found.core_rows, X),
            core_points=same_kind(take_rows(points, found.core_rows), X),
            other_points=same_kind(take_rows(points, found.other_rows), X),
            weights=None if weights is None else same_kind(weights, X),
            device=device.name,
        )


def _core_index(model: DbscanModel, device: Device) -> CoreIndex:
    if model.gpu_index is None or model.gpu_index.location != device.location:
        settings, labels = model.settings, model.labels[model.core_rows]
        model.gpu_index = CoreIndex(
            device_matrix(model.core_points, device),
            device.tensor(labels)
            if (tensor := as_tensor(labels)) is None
            else tensor.to(device.location),
            cast(CompiledMetric, settings.metric),
            model.eps,
            settings.algorithm,
            device,
        )
    return model.gpu_index


def predict_on_gpu(model: DbscanModel, X: Any, name: str) -> Any:
    with _open(name, X if is_on_gpu(X) else model.core_points, model.settings) as device:
        rows = as_queries(X, model.n_features) if isinstance(X, list) else X
        points = device_matrix(rows, device, least_rows=0)
        check_width("DBSCAN", points.shape[1], model.n_features)
        if model.transform:
            points = device_matrix(model.transform.apply(same_kind(points, None)), device, 0)
        if len(points):
            _checked_sample(points, model.settings, device)
        if len(points) == 0 or len(model.core_rows) == 0:
            return same_kind(device.tensor(-1).repeat(len(points)), X)
        return same_kind(_core_index(model, device).predict(points, device), X)
