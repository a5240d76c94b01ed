"""Checks of scalar parameters."""

import datetime
import math
import re
import sys
from collections.abc import Collection
from fractions import Fraction
from numbers import Integral, Real

import numpy as np

from densescan.runtime.arrays import Doubles

METRES_PER_UNIT = {"m": 1.0, "km": 1000.0, "mi": 1609.344, "nmi": 1852.0, "ft": 0.3048}
_SECONDS_PER_UNIT = {
    spelling: Fraction(seconds)
    for seconds, spellings in {
        "1e-9": "ns",
        "1e-6": "us",
        "1e-3": "ms",
        "1": "s sec second seconds",
        "60": "min mins minute minutes",
        "3600": "h hr hour hours",
        "86400": "d day days",
        "604800": "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_NUMPY_UNITS = {
    "ns": "ns",
    "us": "us",
    "ms": "ms",
    "s": "s",
    "m": "min",
    "h": "h",
    "D": "d",
    "W": "w",
}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?"


class ParameterError(ValueError, TypeError):
    """A bad parameter. Like scikit-learn's, it is caught as either built-in type."""


def positive_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ParameterError(f"{name} must be a number above 0, but is {value!r}.")
    too_large = isinstance(value, int) and abs(value) > sys.float_info.max
    if too_large or not 0 < float(value) < math.inf:
        raise ParameterError(f"{name} must be finite and above 0, but is {value}.")
    return float(value)


def share(name: str, value: object) -> float:
    if positive_number(name, value) > 1:
        raise ParameterError(f"{name} must be above 0 and at most 1, but is {value}.")
    return positive_number(name, value)


def positive_integer(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ParameterError(f"{name} must be a whole number of at least 1, but is {value!r}.")
    if int(value) > sys.maxsize:
        raise ParameterError(f"{name} must be at most {sys.maxsize:,}.")
    return int(value)


def boolean(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ParameterError(f"{name} must be True or False, but is {value!r}.")
    return bool(value)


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
    match = re.fullmatch(rf"\s*({_NUMBER})\s*([a-z]+)\s*", value.lower())
    if not match or match[2] not in METRES_PER_UNIT:
        raise ParameterError(
            f"{name} {value!r} is not a length. Write a number and a unit "
            f"({', '.join(METRES_PER_UNIT)}), such as '500m' or '1.5km'."
        )
    return positive_number(name, float(match[1]) * METRES_PER_UNIT[match[2]])


def box_sides(periodic: object) -> Doubles:
    """A period for each axis, infinite where the axis is open."""
    if isinstance(periodic, str) or not isinstance(periodic, Collection) or np.ndim(periodic) != 1:  # type: ignore[arg-type]
        raise ParameterError(
            f"periodic is {periodic!r}. Give the box's length for each column, such as "
            "[10, 10, None], where None leaves an axis open."
        )
    return np.array(
        [
            math.inf if side in (None, math.inf) else positive_number(f"periodic[{axis}]", side)
            for axis, side in enumerate(periodic)
        ]
    )


def duration(name: str, value: object) -> float | np.timedelta64:
    """A plain number, or a length of time from a timedelta or from text such as "1h30min"."""
    if isinstance(value, str):
        parts = re.findall(rf"({_NUMBER})\s*([a-z]+)\s*|(.)", value.strip().lower())
        if not parts or any(unit not in _SECONDS_PER_UNIT for _, unit, _ in parts):
            raise ParameterError(
                f"{name} {value!r} is not a length of time. Write a number and a unit "
                "(ms, s, min, h, d, w), such as '30min' or '1h30min'."
            )
        seconds = sum(Fraction(number) * _SECONDS_PER_UNIT[unit] for number, unit, _ in parts)
    elif isinstance(value, datetime.timedelta):
        nanoseconds = value // datetime.timedelta.resolution * 1000 + getattr(
            value, "nanoseconds", 0
        )
        seconds = Fraction(nanoseconds, 10**9)
    elif isinstance(value, np.timedelta64):
        unit, count = np.datetime_data(value.dtype)
        if unit not in _NUMPY_UNITS:
            raise ParameterError(f"{name} is {value!r}, whose unit has no fixed length. Use days.")
        seconds = int(value.astype(np.int64)) * count * _SECONDS_PER_UNIT[_NUMPY_UNITS[unit]]
    else:
        return positive_number(name, value)
    if not 1 <= seconds * 10**9 < 2**63:
        raise ParameterError(f"{name} must be between 1 ns and 292 years, but is {value!r}.")
    return np.timedelta64(int(seconds * 10**9), "ns")
