"""Scaling and PCA, fitted once and applied again to rows that are predicted."""

from dataclasses import dataclass

import numpy as np

from densescan.inputs.parameters import positive_integer
from densescan.runtime.arrays import Array, Doubles


@dataclass(frozen=True)
class Transform:
    offsets: Doubles
    scales: Doubles
    components: Doubles | None  # [column, component]

    def apply(self, X: Array) -> Doubles:
        scaled = (X - self.offsets) / self.scales
        return scaled if self.components is None else scaled @ self.components


def fit_transform(X: Array, scaling: str | None, n_components: int | None) -> Transform:
    """Standard divides by the standard deviation, and robust by the interquartile range."""
    offsets, scales = X.mean(axis=0, dtype=np.float64), np.ones(X.shape[1])
    if scaling:
        scales = X.std(axis=0, dtype=np.float64)
        scales[X.min(axis=0) == X.max(axis=0)] = 1
    if scaling == "robust":
        low, high = np.quantile(X, [0.25, 0.75], axis=0)
        scales = np.where(high > low, high - low, 1.0)
    if n_components is None:
        return Transform(offsets, scales, None)
    if positive_integer("The number of components", n_components) > min(X.shape):
        raise ValueError(
            f"PCA cannot take {n_components} components from {len(X)} rows of {X.shape[1]} columns."
        )
    scaled = Transform(offsets, scales, None).apply(X)
    if len(X) < X.shape[1]:
        axes = np.linalg.svd(scaled, full_matrices=False)[2][:n_components].T
    else:
        axes = np.linalg.eigh(scaled.T @ scaled)[1][:, ::-1][:, :n_components]
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(n_components)])
    return Transform(offsets, scales, axes * signs)
