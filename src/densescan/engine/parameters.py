"""Each method's parameters and their defaults, as the user gives them.

The estimators inherit these fields, and document them. The command reads its defaults here, so
this module must stay quick to import.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias, TypeVar, dataclass_transform

Parameters = TypeVar("Parameters")
Duration: TypeAlias = Any  # A number, text such as "30min", or any library's timedelta.

ALGORITHMS = ("auto", "grid", "kd_tree", "r_tree", "ball_tree", "brute", "ivf", "hnsw")


@dataclass_transform(eq_default=False)
def _with_init(cls: type[Parameters]) -> type[Parameters]:
    """Give the class a dataclass's `__init__`, but do not leave it a dataclass.

    Dask and pandas take a dataclass apart into its fields, which would drop an estimator's fit.
    """
    cls = dataclass(cls, eq=False, repr=False, match_args=False)
    for mark in ("__dataclass_fields__", "__dataclass_params__"):
        delattr(cls, mark)
    return cls


@_with_init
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
    time_eps: Duration | None = None
    verbose: bool = False
    recall: float = 0.99


@_with_init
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
    recall: float = DbscanParameters.recall


@_with_init
class OpticsParameters:
    _: KW_ONLY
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


@_with_init
class StreamParameters:
    eps: float | str = DbscanParameters.eps
    _: KW_ONLY
    min_samples: int = DbscanParameters.min_samples
    metric: str = "euclidean"
    metric_params: dict[str, Any] | None = None
    p: float | None = None
    window: int | None = None
    max_age: Duration | None = None
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        """The estimator makes its lock here."""


def values_of(parameters: Any, kind: type | None = None) -> dict[str, Any]:
    """By name, for the fields of `kind`, which is by default the parameters' own class."""
    names = (kind or type(parameters)).__annotations__
    return {name: getattr(parameters, name) for name in names if name != "_"}


def snapshot(estimator: Any, kind: type[Parameters]) -> Parameters:
    """Its present parameters, which a later `set_params` cannot change under a fitted model."""
    return kind(**values_of(estimator, kind))
