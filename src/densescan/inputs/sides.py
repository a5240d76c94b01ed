"""Side conditions: neighbours must also be close in time, or in the same group.

Both become one thing, a number per row that neighbours may differ in by at most a limit.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from densescan.inputs.devices import to_host
from densescan.inputs.parameters import ParameterError
from densescan.runtime.arrays import Array, Int64s

WHOLE_RANGE = 2**62  # Integer times stay inside this, so that no difference overflows.


class Sides(NamedTuple):
    values: Array  # [side, row]: times, then groups; int64 where float64 would round a time
    limits: Array  # [side]; 0 for groups

    def subset(self, rows: Any) -> "Sides":
        return Sides(self.values[:, rows], self.limits) if len(self.limits) else self

    def allow(self, rows: Int64s, targets: "Sides", target_rows: Int64s) -> Array:
        gaps = np.abs(self.values[:, rows] - targets.values[:, target_rows])
        return np.all(gaps <= self.limits[:, None], axis=0)


NO_SIDES = Sides(np.empty((0, 0)), np.empty(0))


def _as_arrow(name: str, values: Any, n_rows: int) -> Any:
    import pyarrow as pa

    values = to_host(values, name)
    if hasattr(values, "to_arrow"):
        values = values.to_arrow()
    if (
        isinstance(values, str)
        or not hasattr(values, "__len__")
        or len(getattr(values, "shape", [0])) != 1
    ):
        raise ValueError(f"{name} must be one-dimensional, with a value for each row of X.")
    if len(values) != n_rows:
        raise ValueError(f"{name} has {len(values)} values, but X has {n_rows} rows.")
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        coarse = np.datetime_data(values.dtype)[0] not in ("ms", "us", "ns")
        values = values.astype(f"{values.dtype.kind}8[s]") if coarse else values
    try:
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            values = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise TypeError(f"{name} must hold values of one plain type: {error}") from None
    if pa.types.is_dictionary(values.type):
        values = (
            values.dictionary_decode()
            if isinstance(values, pa.Array)
            else values.cast(values.type.value_type)
        )
    if pa.types.is_string_view(values.type) or pa.types.is_string(values.type):
        values = values.cast(pa.large_string())
    missing = np.asarray(values.is_null(nan_is_null=True))
    if missing.any():
        raise ValueError(f"{name}[{missing.argmax()}] is missing. Drop such rows or fill them in.")
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _as_groups(groups: Any, n_rows: int) -> Any:
    """Keys that are not numbers, text or dates, such as tuples and periods, go by their text."""
    import pyarrow as pa

    first = next(iter(groups), None) if isinstance(groups, Iterable) else None
    if isinstance(first, tuple) or type(first).__name__ in (
        "Period",
        "Interval",
        "UUID",
        "Decimal",
    ):
        groups = [str(key) if key == key and key is not None else None for key in groups]
    keys = _as_arrow("groups", groups, n_rows)
    return keys.cast(pa.timestamp(keys.type.unit)) if pa.types.is_timestamp(keys.type) else keys


def as_times(times: Any, n_rows: int) -> tuple[Array, str | None]:
    """Numbers, datetimes or timedeltas, and the datetimes' time zone."""
    column = _as_arrow("times", times, n_rows)
    values = column.to_numpy(zero_copy_only=False)
    if values.dtype.kind not in "iufmM" or hasattr(column.type, "extension_name"):
        raise TypeError(f"times must be numbers or datetimes, not {column.type}. Parse them first.")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError(f"times[{np.isfinite(values).argmin()}] is infinite.")
    return values, getattr(column.type, "tz", None)


def _exact_time_type(times: Array) -> str:
    if times.dtype.kind in "mM":
        years = np.abs(times.astype(f"{times.dtype.kind}8[D]").view(np.int64)).max() / 365
        return f"{times.dtype.kind}8[{'ns' if years < 145 else 'us'}]"
    large = times.dtype.kind != "f" and max(int(times.max()), -int(times.min())) >= 2**52
    return "i8" if large else "f8"


@dataclass(frozen=True)
class SideScheme:
    """How a fit turned times and groups into numbers, for later rows to follow."""

    time_type: str | None = None  # A NumPy dtype.
    time_zone: str | None = None
    time_limit: float = 0
    group_keys: Array | None = None

    def _time_numbers(self, times: Array, zone: str | None) -> Array:
        dtype = np.dtype(self.time_type)
        kinds = {kind if kind in "mM" else "number" for kind in (times.dtype.kind, dtype.kind)}
        if len(kinds) > 1 or (zone is None) != (self.time_zone is None):
            raise TypeError(
                f"times are {times.dtype} with time zone {zone}, but the fit's were {dtype} with "
                f"time zone {self.time_zone}."
            )
        if dtype.kind == "f":
            return times.astype(dtype)
        with np.errstate(invalid="ignore"):
            converted = times.astype(dtype)
        numbers = converted.view(np.int64)
        lost = (converted.astype(times.dtype) != times) | (np.abs(numbers) >= WHOLE_RANGE)
        if lost.any():
            row = lost.argmax()
            raise ValueError(f"times[{row}] is {times[row]}, out of range or too fine for {dtype}.")
        return numbers

    def _group_numbers(self, groups: Any) -> Array:
        import pyarrow as pa
        from pyarrow import compute

        try:
            codes = compute.index_in(groups, pa.array(self.group_keys))
        except pa.ArrowException:
            raise TypeError(f"groups are {groups.type}, unlike those of the fit.") from None
        return codes.fill_null(-1).to_numpy()

    def _stack(self, times: Array | None, groups: Array | None) -> Sides:
        given = [side for side in ((times, self.time_limit), (groups, 0)) if side[0] is not None]
        dtype = np.float64 if times is None else times.dtype
        return (
            Sides(*(np.array(part, dtype) for part in zip(*given, strict=True)))
            if given
            else NO_SIDES
        )

    def encode(self, times: Any, groups: Any, n_rows: int) -> Sides:
        """For rows that come after the fit. An unseen group matches nothing."""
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
            return NO_SIDES
        return self._stack(
            None if times is None else self._time_numbers(*as_times(times, n_rows)),
            None if groups is None else self._group_numbers(_as_groups(groups, n_rows)),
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


def check_sides(
    times: Any,
    groups: Any,
    time_eps: float | np.timedelta64 | None,
    n_rows: int,
    name: str = "time_eps (--within)",
) -> tuple[Sides, SideScheme]:
    if (times is None) != (time_eps is None):
        raise ValueError("times and time_eps go together: give both, or neither.")
    keys = codes = None
    if groups is not None:
        import pyarrow as pa

        try:
            encoded = _as_groups(groups, n_rows).dictionary_encode()
        except pa.ArrowNotImplementedError:
            raise TypeError("groups must be numbers, text, dates or tuples of those.") from None
        keys, codes = encoded.dictionary.to_numpy(zero_copy_only=False), encoded.indices.to_numpy()
        if keys.dtype == object and not isinstance(keys[0], str):
            raise TypeError(
                f"groups must be numbers, text or dates, not {encoded.type.value_type}."
            )
    if time_eps is None:
        scheme = SideScheme(group_keys=keys)
        return scheme._stack(None, codes), scheme
    values, zone = as_times(times, n_rows)
    time_type = _exact_time_type(values)
    scheme = SideScheme(time_type, zone, time_limit(name, time_eps, np.dtype(time_type)), keys)
    return scheme._stack(scheme._time_numbers(values, zone), codes), scheme


def saved_scheme(content: dict[str, Any], span: float | np.timedelta64 | None) -> SideScheme:
    """From a file, whose `time_eps` or `max_age` is `span`."""
    scheme = SideScheme(**content)
    if isinstance(scheme.group_keys, list):
        scheme = replace(scheme, group_keys=np.array(scheme.group_keys, object))
    if scheme.group_keys is not None:
        texts = scheme.group_keys.dtype != object or set(map(type, scheme.group_keys)) == {str}
        if scheme.group_keys.ndim != 1 or not texts:
            raise ValueError("its groups are not a list of keys")
    if scheme.time_type is None:
        return scheme
    if span is None or not re.fullmatch(r"f8|i8|[mM]8\[[nu]s]", scheme.time_type):
        raise ValueError("its times do not fit the rest")
    return replace(scheme, time_limit=time_limit("its limit", span, np.dtype(scheme.time_type)))
