"""Each method's parameters and their defaults, as the user gives them.

The estimators inherit these fields, and document them. The command reads its defaults here, so
this module must stay quick to import.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import numpy as np

Parameters = TypeVar("Parameters")


@dataclass(eq=False, repr=False)
class DbscanParameters:
    eps: float | str = 0.5
    _: KW_ONLY
    min_samples: int = 5
    metric: str | Callable[..., float] = "euclidean"
    metric_params: dict[str, Any] | None = None
    algorithm: str = "auto"
    leaf_size: int = 30
    p: float | None = None
    n_jobs: int | None = None
    batch_size: int | None = None
    device: str = "auto"
    periodic: Sequence[float | None] | None = None
    time_eps: float | str | timedelta | np.timedelta64 | None = None
    verbose: bool = False


@dataclass(eq=False, repr=False)
class HdbscanParameters:
    min_cluster_size: int = 5
    min_samples: int | None = None
    cluster_selection_epsilon: float | str = 0.0
    max_cluster_size: int | None = None
    metric: str | Callable[..., float] = "euclidean"
    metric_params: dict[str, Any] | None = None
    alpha: float = 1.0
    algorithm: str = "auto"
    leaf_size: int = 40
    n_jobs: int | None = None
    cluster_selection_method: str = "eom"
    allow_single_cluster: bool = False
    store_centers: str | None = None
    copy: bool = True
    verbose: bool = False


@dataclass(eq=False, repr=False, kw_only=True)
class OpticsParameters:
    min_samples: int | float = 5
    max_eps: float | str = math.inf
    metric: str | Callable[..., float] = "minkowski"
    p: float = 2
    metric_params: dict[str, Any] | None = None
    cluster_method: str = "xi"
    eps: float | str | None = None
    xi: float = 0.05
    predecessor_correction: bool = True
    min_cluster_size: int | float | None = None
    algorithm: str = "auto"
    leaf_size: int = 30
    memory: Any = None
    n_jobs: int | None = None
    verbose: bool = False


@dataclass(eq=False, repr=False)
class StreamParameters:
    eps: float | str = DbscanParameters.eps
    _: KW_ONLY
    min_samples: int = DbscanParameters.min_samples
    metric: str = "euclidean"
    metric_params: dict[str, Any] | None = None
    p: float | None = None
    window: int | None = None
    max_age: float | str | timedelta | np.timedelta64 | None = None
    n_jobs: int | None = None


def values_of(parameters: Any) -> dict[str, Any]:
    """By name. Unlike `dataclasses.asdict`, this copies nothing."""
    return {name: getattr(parameters, name) for name in parameters.__dataclass_fields__}


def snapshot(estimator: Any, kind: type[Parameters]) -> Parameters:
    """Its present parameters, which a later `set_params` cannot change under a fitted model."""
    return kind(**{name: getattr(estimator, name) for name in vars(kind)["__dataclass_fields__"]})
