"""Constraints: neighbours must also be close in time, or in the same group.

Both become one thing, a number per row that neighbours may differ in by at most a limit.
"""

import math
import re
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from densescan.inputs.columns import MixedZones, as_column, split_columns
from densescan.inputs.containers import text_names
from densescan.inputs.group_keys import key_names, match_groups, number_groups, unpack_keys
from densescan.inputs.parameters import ParameterError
from densescan.runtime.arrays import Array, Int64s

WHOLE_RANGE = 2**62  # Integer times stay inside this, so that no difference overflows.
EDGE = WHOLE_RANGE - 1  # With its sign, it stands for any time beyond that range.


class Constraints(NamedTuple):
    values: Array  # [side, row]: times, then groups; int64 where float64 would round a time
    limits: Array  # [side]; 0 for groups

    def subset(self, rows: Any) -> "Constraints":
        return Constraints(self.values[:, rows], self.limits) if len(self.limits) else self

    def allow(self, rows: Int64s, targets: "Constraints", target_rows: Int64s) -> Array:
        gaps = np.abs(self.values[:, rows] - targets.values[:, target_rows])
        return np.all(gaps <= self.limits[:, None], axis=0)


NO_CONSTRAINTS = Constraints(np.empty((0, 0)), np.empty(0))


def as_times(times: Any, n_rows: int) -> tuple[Array, str | None]:
    """Numbers, datetimes or timedeltas, and the datetimes' time zone."""
    columns = split_columns("times", times, n_rows)
    if len(columns) > 1:
        raise ValueError(f"times must be one column, but has {len(columns)}. Combine them first.")
    column = as_column("times", columns[0])
    values = column.to_numpy(zero_copy_only=False)
    if values.dtype == object and len(values) and isinstance(values[0], Decimal):  # As from SQL.
        whole = all(abs(value) < WHOLE_RANGE and value % 1 == 0 for value in values)
        values = values.astype(np.int64 if whole else np.float64)
    if values.dtype.kind not in "iufmM" or hasattr(column.type, "extension_name"):
        kind = "text" if column.type == "large_string" else column.type
        raise TypeError(f"times must be numbers or datetimes, not {kind}. Parse them first.")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError(f"times[{np.isfinite(values).argmin()}] is infinite.")
    return values, getattr(column.type, "tz", None)


def _exact_time_type(times: Array) -> str:
    if times.dtype.kind in "mM":
        years = np.abs(times.astype(f"{times.dtype.kind}8[D]").view(np.int64)).max() / 365
        return f"{times.dtype.kind}8[{'ns' if years < 145 else 'us'}]"
    large = times.dtype.kind != "f" and max(int(times.max()), -int(times.min())) >= 2**52
    return "i8" if large else "f8"


def _in_units_of(dtype: np.dtype[Any], times: Array) -> Array:
    """As floats, which do not overflow."""
    if dtype.kind not in "mM":
        return times.astype(np.float64)
    given, wanted = (np.ones((), kind.str.replace("M", "m")) for kind in (times.dtype, dtype))
    return times.view(np.int64) * (given / wanted)


@dataclass(frozen=True)
class ConstraintScheme:
    """How a fit turned times and groups into numbers, for later rows to follow."""

    time_type: str | None = None  # A NumPy dtype.
    time_zone: str | None = None
    time_limit: float = 0
    group_keys: Array | None = None
    group_names: list[str] | None = None  # Of the columns that make up a key.

    def time_numbers(self, times: Array, zone: str | None, clip: bool = False) -> Array:
        """With `clip`, a time that is out of range becomes ±EDGE, and is no error."""
        dtype = np.dtype(self.time_type)
        kinds = {kind if kind in "mM" else "number" for kind in (times.dtype.kind, dtype.kind)}
        if len(kinds) > 1:
            raise TypeError(f"times are {times.dtype}, but the fit's were {dtype}.")
        if zone is None and self.time_zone is not None:
            raise MixedZones(f"times have no time zone, but the earlier ones had {self.time_zone}")
        if zone is not None and self.time_zone is None:
            raise MixedZones(f"times have the time zone {zone}, but the earlier ones had none")
        if dtype.kind == "f":
            return times.astype(dtype)
        with np.errstate(invalid="ignore"):
            converted = times.astype(dtype)
        numbers = converted.view(np.int64)
        least = 0 if times.dtype.kind == "u" else 1 - WHOLE_RANGE  # Unsigned ones wrap round.
        lost = (converted.astype(times.dtype) != times) | (numbers < least)
        lost |= numbers >= WHOLE_RANGE
        if clip and lost.any():
            sizes = _in_units_of(dtype, times)
            beyond = np.abs(sizes) >= WHOLE_RANGE
            numbers[beyond] = np.where(sizes[beyond] > 0, EDGE, -EDGE)
            lost &= ~beyond
        if lost.any():
            row = lost.argmax()
            raise ValueError(f"times[{row}] is {times[row]}, out of range or too fine for {dtype}.")
        return numbers

    def _stack(self, times: Array | None, groups: Array | None) -> Constraints:
        given = [side for side in ((times, self.time_limit), (groups, 0)) if side[0] is not None]
        dtype = np.float64 if times is None else times.dtype
        return (
            Constraints(*(np.array(part, dtype) for part in zip(*given, strict=True)))
            if given
            else NO_CONSTRAINTS
        )

    def encode(self, times: Any, groups: Any, n_rows: int) -> Constraints:
        """For rows that come after the fit. An unknown group matches nothing."""
        for name, given, fitted in (
            ("times", times, self.time_type),
            ("groups", groups, self.group_keys),
        ):
            if (given is None) != (fitted is None):
                raise ValueError(
                    f"The model was fitted with{'' if given is None else 'out'} {name}, "
                    f"so {'pass' if given is None else 'leave out'} {name} here too."
                )
        if n_rows == 0:
            return NO_CONSTRAINTS
        keys = self.group_keys
        return self._stack(
            None if times is None else self.time_numbers(*as_times(times, n_rows)),
            None if keys is None else match_groups(groups, n_rows, keys, self.group_names),
        )

    def decode_times(self, numbers: Array) -> Array:
        return numbers.view(np.dtype(self.time_type))


def time_limit(name: str, time_eps: float | np.timedelta64, dtype: np.dtype[Any]) -> float:
    if isinstance(time_eps, np.timedelta64) != (dtype.kind in "mM"):
        wanted = "a timedelta or text such as '30min'" if dtype.kind in "mM" else "a plain number"
        what = "datetimes" if dtype.kind in "mM" else "numbers"
        raise ParameterError(f"times are {what}, so {name} must be {wanted}.")
    if isinstance(time_eps, np.timedelta64):
        return int(time_eps // np.timedelta64(1, np.datetime_data(dtype)[0]))  # type: ignore[call-overload]
    return time_eps if dtype.kind == "f" else min(math.floor(time_eps), 2**63 - 1)


def check_constraints(
    times: Any,
    groups: Any,
    time_eps: float | np.timedelta64 | None,
    n_rows: int,
    name: str = "time_eps (--within)",
) -> tuple[Constraints, ConstraintScheme]:
    if (times is None) != (time_eps is None):
        raise ValueError("times and time_eps go together: give both, or neither.")
    keys, codes = (None, None) if groups is None else number_groups(groups, n_rows)
    scheme = ConstraintScheme(group_keys=keys, group_names=key_names(groups))
    if time_eps is None:
        return scheme._stack(None, codes), scheme
    values, zone = as_times(times, n_rows)
    time_type = _exact_time_type(values)
    limit = time_limit(name, time_eps, np.dtype(time_type))
    scheme = replace(scheme, time_type=time_type, time_zone=zone, time_limit=limit)
    return scheme._stack(scheme.time_numbers(values, zone), codes), scheme


def saved_scheme(content: dict[str, Any], span: float | np.timedelta64 | None) -> ConstraintScheme:
    """From a file, whose `time_eps` or `max_age` is `span`."""
    scheme = ConstraintScheme(**content)
    if scheme.group_keys is not None:
        scheme = replace(scheme, group_keys=unpack_keys(scheme.group_keys))
    if scheme.group_names is not None and not text_names(scheme.group_names):
        raise ValueError("its names of groups are not text")
    if scheme.time_type is None:
        return scheme
    if span is None or not re.fullmatch(r"f8|i8|[mM]8\[[nu]s]", scheme.time_type):
        raise ValueError("its times do not fit the rest")
    return replace(scheme, time_limit=time_limit("its limit", span, np.dtype(scheme.time_type)))
