"""Exact density clustering in linear memory, with scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from densescan.engine.distance import distance
    from densescan.estimators.dbscan import DBSCAN, dbscan, load

__all__ = ["DBSCAN", "dbscan", "distance", "load"]
__version__ = "0.1.0"

# Loaded on first use: Numba and scikit-learn take most of a second, which `--help` should not.
_HOMES = {
    "DBSCAN": "estimators.dbscan",
    "dbscan": "estimators.dbscan",
    "distance": "engine.distance",
    "load": "estimators.dbscan",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
