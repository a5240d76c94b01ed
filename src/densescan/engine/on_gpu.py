"""Fit and predict on a GPU. Importing this module loads torch and Triton."""

from contextlib import AbstractContextManager
from typing import Any, cast

from densescan.engine.checks import check_values
from densescan.engine.clustering import Clustering
from densescan.engine.settings import Settings
from densescan.gpu.dbscan import find_clusters
from densescan.gpu.device import Device, open_device
from densescan.gpu.filters import choose_filter
from densescan.gpu.inputs import as_tensor, check_cells, device_matrix, device_weights, sample_of
from densescan.gpu.matrices import take_rows
from densescan.gpu.predict import CoreIndex
from densescan.inputs.devices import gpu_number, is_on_gpu, same_kind
from densescan.inputs.sides import NO_SIDES, SideScheme
from densescan.metrics.base import CompiledMetric
from densescan.runtime.arrays import Array
from densescan.runtime.threads import Team


def _open(name: str, X: Any, settings: Settings) -> AbstractContextManager[Device]:
    return open_device(name, gpu_number(X), settings.batch_size, settings.verbose)


def check_available(name: str) -> None:
    with open_device(name, None, None, False):
        pass


def _checked_sample(points: Any, settings: Settings, device: Device) -> Array:
    sample, magnitudes = sample_of(points, device)
    with Team(settings.n_jobs) as team:
        check_cells(points, magnitudes, lambda cells: check_values(cells, settings.metric, team))
    return sample


def fit_on_gpu(X: Any, settings: Settings, sample_weight: Any, name: str) -> Clustering:
    """The model's arrays are of X's kind."""
    with _open(name, X, settings) as device:
        points = device_matrix(X, device)
        weights = device_weights(sample_weight, len(points), device)
        sample, metric = _checked_sample(points, settings, device), settings.metric
        assert isinstance(metric, CompiledMetric)
        filter = choose_filter(sample, metric, settings.eps, settings.algorithm, device)
        found = find_clusters(points, sample, weights, filter, settings.min_samples, device)
        return Clustering(
            settings,
            filter.algorithm,
            labels=same_kind(found.labels, X),
            core_rows=same_kind(found.core_rows, X),
            core_points=same_kind(take_rows(points, found.core_rows), X),
            other_points=same_kind(take_rows(points, found.other_rows), X),
            weights=None if weights is None else same_kind(weights, X),
            sides=NO_SIDES,
            scheme=SideScheme(),
            device=device.name,
        )


def _core_index(model: Clustering, device: Device) -> CoreIndex:
    if model.gpu_index is None or model.gpu_index.place != device.place:
        settings, labels = model.settings, model.labels[model.core_rows]
        model.gpu_index = CoreIndex(
            device_matrix(model.core_points, device),
            device.tensor(labels)
            if (tensor := as_tensor(labels)) is None
            else tensor.to(device.place),
            cast(CompiledMetric, settings.metric),
            settings.eps,
            settings.algorithm,
            device,
        )
    return model.gpu_index


def predict_on_gpu(model: Clustering, X: Any, name: str) -> Any:
    with _open(name, X if is_on_gpu(X) else model.core_points, model.settings) as device:
        points = device_matrix(X, device, least_rows=0)
        model.check_width(points.shape[1])
        if model.transform:
            points = device_matrix(model.transform.apply(same_kind(points, None)), device, 0)
        if len(points):
            _checked_sample(points, model.settings, device)
        if len(points) == 0 or len(model.core_rows) == 0:
            return same_kind(device.tensor(-1).repeat(len(points)), X)
        return same_kind(_core_index(model, device).predict(points, device), X)
