"""Brings users' arrays to the device, and checks them there as `inputs` does on the host."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from densescan.gpu.device import Device
from densescan.gpu.matrices import survey
from densescan.inputs.devices import check_tensor, is_on_gpu, is_tensor
from densescan.inputs.points import HEAVIEST, as_floats, as_matrix, check_shape, check_weights
from densescan.runtime.arrays import Array, sample_rows
from densescan.search.duplicates import duplicate_sample

_LEAST_SAMPLE = 256


def as_tensor(values: Any, name: str = "X") -> Tensor | None:
    """A view of an array that is on a GPU. DLPack puts its stream's work before ours."""
    if not is_on_gpu(values):
        return None
    if not is_tensor(values):
        reversed_axes = any(stride < 0 for stride in values.strides)  # torch has no such views.
        values = torch.from_dlpack(values.copy() if reversed_axes else values)
    if values.is_complex():
        as_floats(name, np.empty(0, complex))
    return check_tensor(name, values)


def device_matrix(X: Any, device: Device, least_rows: int = 1) -> Tensor:
    """X as a contiguous matrix of floats on the device, without a copy where that is possible."""
    points = as_tensor(X)
    if points is None:
        return device.tensor(as_matrix(X, least_rows=least_rows))
    check_shape(tuple(points.shape), "X", least_rows)
    dtype = torch.float32 if points.dtype == torch.float32 else torch.float64
    return points.to(device.location, dtype).contiguous()


def sample_of(X: Tensor, device: Device) -> tuple[Array, Array]:
    """The rows that the host plans by, and a row of each column's largest magnitude."""
    rows = sample_rows(len(X), max(len(duplicate_sample(len(X))), _LEAST_SAMPLE))
    return survey(X, rows, device)


def check_cells(X: Tensor, magnitudes: Array, check: Callable[[Array], None]) -> None:
    """Run `check` on the columns' largest magnitudes. X is copied only to report a bad cell."""
    try:
        check(magnitudes)
    except ValueError:
        pass
    else:
        return
    check(X.cpu().numpy())


def device_weights(sample_weight: Any, n_rows: int, device: Device) -> Tensor | None:
    weights = as_tensor(sample_weight, "sample_weight")
    if weights is not None and weights.shape == (n_rows,):
        weights = weights.to(device.location, torch.float64, copy=True)
        if 0 < weights.abs().max() <= HEAVIEST:
            return weights
    checked = check_weights(sample_weight, n_rows)
    return None if checked is None else device.tensor(checked)
