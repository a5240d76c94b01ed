"""Exact density clustering in linear memory, with scikit-learn's interface."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from densescan.engine.deduplicate import Duplicates, deduplicate
    from densescan.engine.distance import distance
    from densescan.engine.eps.sweep import Sweep, k_distances, suggest_eps, sweep
    from densescan.engine.knn import knn
    from densescan.estimators.dbscan import DBSCAN, dbscan
    from densescan.estimators.hdbscan import HDBSCAN
    from densescan.estimators.loading import load
    from densescan.estimators.optics import OPTICS
    from densescan.estimators.streaming import StreamingDBSCAN

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "OPTICS",
    "Duplicates",
    "StreamingDBSCAN",
    "Sweep",
    "dbscan",
    "deduplicate",
    "distance",
    "k_distances",
    "knn",
    "load",
    "suggest_eps",
    "sweep",
]
__version__ = "0.1.0"

# Loaded on first use: Numba and scikit-learn take most of a second, which `--help` should not.
_HOMES = {
    "DBSCAN": "estimators.dbscan",
    "Duplicates": "engine.deduplicate",
    "HDBSCAN": "estimators.hdbscan",
    "OPTICS": "estimators.optics",
    "StreamingDBSCAN": "estimators.streaming",
    "Sweep": "engine.eps.sweep",
    "dbscan": "estimators.dbscan",
    "deduplicate": "engine.deduplicate",
    "distance": "engine.distance",
    "k_distances": "engine.eps.sweep",
    "knn": "engine.knn",
    "load": "estimators.loading",
    "suggest_eps": "engine.eps.sweep",
    "sweep": "engine.eps.sweep",
}
_MODULES = ("dask", "plot", "scores", "stories")


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def _new(name: str) -> object:
    """Pickles call this, so that they name a public class and not the module that it lives in."""
    return object.__new__(pkgutil.resolve_name(name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})  # `help` would import a module that lacks its extra.
