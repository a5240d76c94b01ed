"""Scaling and PCA, fitted once and applied again to rows that are predicted."""

from dataclasses import dataclass

import numpy as np

from densescan.inputs.blocks import by_columns, by_rows, row_blocks
from densescan.inputs.parameters import positive_integer
from densescan.runtime.arrays import Array, Doubles


@dataclass(frozen=True)
class Transform:
    offsets: Doubles
    scales: Doubles
    components: Doubles | None  # [column, component]

    def apply(self, X: Array) -> Doubles:
        return by_rows(self._apply_at_once, X)

    def _apply_at_once(self, X: Array) -> Doubles:
        scaled = (X - self.offsets) / self.scales
        return scaled if self.components is None else scaled @ self.components


def _deviations(X: Doubles) -> Doubles:
    return np.where(X.min(axis=0) == X.max(axis=0), 1, X.std(axis=0))


def _interquartile_ranges(X: Doubles) -> Doubles:
    low, high = np.quantile(X, [0.25, 0.75], axis=0)
    return np.where(high > low, high - low, 1.0)


def fit_transform(X: Array, scaling: str | None, n_components: int | None) -> Transform:
    """Standard divides by the standard deviation, and robust by the interquartile range."""
    offsets, scales = X.mean(axis=0, dtype=np.float64), np.ones(X.shape[1])
    if scaling:
        scales = by_columns(_interquartile_ranges if scaling == "robust" else _deviations, X)
    if n_components is None:
        return Transform(offsets, scales, None)
    if positive_integer("The number of components", n_components) > min(X.shape):
        raise ValueError(
            f"PCA cannot take {n_components} components from {len(X)} rows of {X.shape[1]} columns."
        )
    scale = Transform(offsets, scales, None).apply
    if len(X) < X.shape[1]:
        axes = np.linalg.svd(scale(X), full_matrices=False)[2][:n_components].T
    else:
        blocks = (
            scale(X[block]) for block in row_blocks(len(X), X.shape[1], least_rows=X.shape[1])
        )
        axes = np.linalg.eigh(sum(rows.T @ rows for rows in blocks))[1][:, ::-1][:, :n_components]
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(n_components)])
    return Transform(offsets, scales, axes * signs)
