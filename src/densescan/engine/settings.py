"""The parameters that every method has, checked and ready to use."""

from dataclasses import dataclass, replace
from typing import Any

from densescan.engine.parameters import ALGORITHMS, DbscanParameters
from densescan.engine.support import Feature, InUse, check_support
from densescan.inputs.parameters import (
    one_of,
    positive_integer,
    positive_number,
    share,
    thread_count,
)
from densescan.metrics.base import Metric
from densescan.metrics.catalogue import make_metric
from densescan.runtime.threads import ThreadPool
from densescan.search.method import Method

_SEARCH_OPTIONS = {"p", "metric_params", "algorithm", "recall", "n_jobs", "verbose"}


@dataclass(frozen=True)
class Settings:
    min_samples: int
    metric: Metric
    algorithm: str
    recall: float
    n_jobs: int | None
    verbose: bool
    batch_size: int | None
    is_periodic: bool

    @property
    def method(self) -> Method:
        return Method(self.algorithm, self.recall)

    def pool(self) -> ThreadPool:
        return ThreadPool(self.n_jobs, self.verbose)

    def fitted_to(self, X: Any) -> "Settings":
        return replace(self, metric=self.metric.fitted_to(X))

    def check_support(self, features: InUse) -> None:
        own = {
            Feature.IVF: self.algorithm == "ivf",
            Feature.HNSW: self.algorithm == "hnsw",
            Feature.PERIODIC: self.is_periodic,
        }
        check_support(self.metric, {**own, **features})


def check_settings(parameters: Any, min_samples: object = None) -> Settings:
    """From any method's `parameters`. What a method lacks has DBSCAN's default.

    `min_samples` takes the place of theirs, for the methods that derive it.
    """

    def given(name: str) -> Any:
        return getattr(parameters, name, getattr(DbscanParameters, name))

    p, periodic, batch_size = given("p"), given("periodic"), given("batch_size")
    metric = make_metric(given("metric"), p, given("metric_params"), periodic)
    positive_integer("leaf_size", given("leaf_size"))
    if p is not None:
        positive_number("p", p)
    settings = Settings(
        positive_integer(
            "min_samples", given("min_samples") if min_samples is None else min_samples
        ),
        metric,
        one_of("algorithm", given("algorithm"), ALGORITHMS),
        share("recall", given("recall")),
        thread_count(given("n_jobs")),
        bool(given("verbose")),
        None if batch_size is None else positive_integer("batch_size", batch_size),
        periodic is not None,
    )
    settings.check_support({})
    return settings


def function_settings(
    min_samples: int, metric: Any, options: dict[str, Any], job: Feature = Feature.CHOOSING_EPS
) -> Settings:
    """For `k_distances` and the other functions that take DBSCAN's search options by keyword."""
    if unknown := set(options) - _SEARCH_OPTIONS:
        raise TypeError(f"Unexpected arguments: {', '.join(sorted(unknown))}.")
    settings = check_settings(DbscanParameters(min_samples=min_samples, metric=metric, **options))
    settings.check_support({job: True})
    return settings
