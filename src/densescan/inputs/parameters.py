"""Checks of scalar parameters."""

import math
import re
from collections.abc import Collection
from numbers import Integral, Real

METRES_PER_UNIT = {"m": 1.0, "km": 1000.0, "mi": 1609.344, "nmi": 1852.0, "ft": 0.3048}


class ParameterError(ValueError, TypeError):
    """A bad parameter. Like scikit-learn's, it is caught as either built-in type."""


def positive_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ParameterError(f"{name} must be a number above 0, but is {value!r}.")
    if not 0 < float(value) < math.inf:
        raise ParameterError(f"{name} must be finite and above 0, but is {value}.")
    return float(value)


def positive_integer(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ParameterError(f"{name} must be a whole number of at least 1, but is {value!r}.")
    return int(value)


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ParameterError(f"{name} {value!r} is unknown. Use one of: {', '.join(choices)}.")
    return value


def thread_count(n_jobs: object) -> int | None:
    if n_jobs is None:
        return None
    if not isinstance(n_jobs, Integral) or int(n_jobs) == 0:
        raise ParameterError(
            f"n_jobs is {n_jobs!r}. Give a number of threads, or None or -1 for all cores."
        )
    return int(n_jobs)


def metres(name: str, value: object) -> float:
    """A length given in metres, or as text such as "500m", "2 km" or "1mi"."""
    if not isinstance(value, str):
        return positive_number(name, value)
    match = re.fullmatch(
        r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-z]+)\s*", value.lower()
    )
    if not match or match[2] not in METRES_PER_UNIT:
        raise ParameterError(
            f"{name} {value!r} is not a length. Write a number and a unit "
            f"({', '.join(METRES_PER_UNIT)}), such as '500m' or '1.5km'."
        )
    return positive_number(name, float(match[1]) * METRES_PER_UNIT[match[2]])
