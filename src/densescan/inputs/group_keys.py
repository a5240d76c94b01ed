"""The keys of groups, which are equal when their values are, whatever their types.

A key is a number, a text, a NumPy datetime or timedelta, or a tuple of those.
"""

import ast
import contextlib
import datetime
import decimal
import enum
import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from densescan.inputs.columns import as_column, missing_value, split_columns
from densescan.inputs.containers import column_names, places_by_name, text_names
from densescan.runtime.arrays import Array, Int64s
from densescan.runtime.warn import warn

_ALREADY_PLAIN = frozenset((str, int, type(None)))
_NOT_ARROWS = ("Period", "Interval", "UUID", "Decimal")
# Format version 1 holds the command's keys of several columns as one text, joined by this.
_SEPARATOR = "\x1f"
_UNREADABLE = (ValueError, ArithmeticError, SyntaxError, LookupError, TypeError, RecursionError)


class UnknownGroupWarning(UserWarning):
    """`predict` was given rows of groups that the model does not know."""


def _plain_time(value: Any) -> Any:
    """In the coarsest unit that holds it, because older NumPy hashes each unit differently."""
    if hasattr(value, "to_numpy"):  # pandas' scalars have nanoseconds, and give UTC.
        value = value.to_numpy()
    elif isinstance(value, datetime.timedelta):
        value = np.timedelta64(value)
    elif isinstance(value, datetime.date):
        if getattr(value, "tzinfo", None):
            value = value.astimezone(datetime.UTC).replace(tzinfo=None)  # type: ignore[attr-defined]
        value = np.datetime64(value)
    forms = (value.astype(f"{value.dtype.kind}8[{unit}]") for unit in ("s", "us", "ns"))
    return next((form for form in forms if form == value), None)


def _plain(key: Any) -> Any:
    """The one form of all the keys that equal this one. None if it is missing."""
    if type(key) in _ALREADY_PLAIN:
        return key
    if isinstance(key, tuple):
        return tuple(key if _ALREADY_PLAIN.issuperset(map(type, key)) else map(_plain, key))
    if isinstance(key, enum.Enum):
        return _plain(key.value)
    if isinstance(key, datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64):
        return _plain_time(key)
    if isinstance(key, numbers.Integral | np.bool_):
        return int(key)
    if isinstance(key, bytes):
        return key.decode(errors="backslashreplace")
    if isinstance(key, decimal.Decimal) and key.is_finite():
        if key == key.to_integral_value() and key.adjusted() < 100:
            return int(key)
        if decimal.Decimal(repr(float(key))) == key:
            return float(key)
        return str(key.normalize(decimal.Context(decimal.MAX_PREC)))  # No float has its digits.
    if isinstance(key, numbers.Real | decimal.Decimal):
        return None if math.isnan(key) else float(key)
    return None if type(key).__name__ == "NAType" else str(key)


def _objects(keys: Iterable[Any]) -> Array:
    return np.fromiter(keys, object)


def number_objects(objects: Iterable[Any]) -> tuple[Array, Int64s]:
    """The distinct keys, with None for all that are missing, and each one's place among them."""
    known: dict[Any, int] = {}
    codes = np.array([known.setdefault(_plain(key), len(known)) for key in objects], np.int64)
    return _objects(known), codes


def _number_keys(objects: Iterable[Any]) -> tuple[Array, Int64s]:
    keys, codes = number_objects(objects)
    if missing := [place for place, key in enumerate(keys) if key is None]:
        raise missing_value("groups", int((codes == missing[0]).argmax()))
    return keys, codes


def _number_column(values: Any) -> tuple[Array, Int64s]:
    import pyarrow as pa

    first = next(iter(values), None)
    if isinstance(first, tuple | enum.Enum) or type(first).__name__ in _NOT_ARROWS:
        return _number_keys(values)
    try:
        column = as_column("groups", values)
    except TypeError:
        if not all(isinstance(key, numbers.Real) for key in values):
            raise
        return _number_keys(values)  # Such as whole numbers beyond 64 bits.
    if pa.types.is_floating(column.type):
        column = pa.array(column.to_numpy() + 0)  # Arrow tells -0.0 from 0.0.
    if pa.types.is_struct(column.type):
        return _number_rows(column.flatten())
    if pa.types.is_nested(column.type):
        return _number_keys(map(tuple, column.to_pylist()))
    if isinstance(column.type, pa.BaseExtensionType):
        return _number_keys(column.to_pylist())
    encoded = column.dictionary_encode()
    keys = encoded.dictionary.to_numpy(zero_copy_only=False)
    if keys.dtype == object and not pa.types.is_large_string(column.type):
        keys = _objects(map(_plain, keys))
    return keys, encoded.indices.to_numpy().astype(np.int64)


def _number_rows(columns: list[Any]) -> tuple[Array, Int64s]:
    import pyarrow as pa

    parts = [_number_column(column) for column in columns]
    if len(parts) == 1:
        return parts[0]
    codes = parts[0][1]
    for keys, part_codes in parts[1:]:
        pairs = pa.array(codes * len(keys) + part_codes)
        codes = pairs.dictionary_encode().indices.to_numpy().astype(np.int64)
    rows = np.empty(codes.max(initial=-1) + 1, np.int64)
    rows[codes] = np.arange(len(codes))
    values = (_objects(map(_plain, keys))[part_codes[rows]] for keys, part_codes in parts)
    return _objects(zip(*values, strict=True)), codes


def number_groups(groups: Any, n_rows: int) -> tuple[Array, Int64s]:
    """The distinct keys, and each row's place among them. Several columns give tuples."""
    return _number_rows(split_columns("groups", groups, n_rows))


def key_names(groups: Any) -> list[str] | None:
    """The names of the parts of a key of several columns, where the container has them."""
    dtype = getattr(groups, "dtype", None)
    names = (
        column_names(groups, "groups")
        or getattr(dtype, "names", None)  # NumPy's records
        or getattr(groups, "names", None)  # pandas' MultiIndex
        or getattr(getattr(groups, "type", None), "names", None)  # Arrow's structs
        or [field.name for field in getattr(dtype, "fields", None) or ()]  # Polars' structs
    )
    return text_names(list(names)) if len(names) > 1 else None


def _from_repr(node: ast.expr) -> Any:
    """The value of a tuple's text, such as "(np.int64(1), 'a')". Nothing in it is run."""
    if isinstance(node, ast.Tuple):
        return tuple(map(_from_repr, node.elts))
    if isinstance(node, ast.Attribute):
        return {"True_": True, "False_": False}[node.attr]
    if not isinstance(node, ast.Call):
        return ast.literal_eval(node)
    arguments, maker = list(map(_from_repr, node.args)), ast.unparse(node.func)
    if maker in ("datetime.date", "datetime.datetime") and not node.keywords:
        return datetime.datetime(*arguments)
    if maker.startswith("datetime."):
        raise ValueError(maker)
    if not arguments:  # A named tuple.
        return tuple(_from_repr(field.value) for field in node.keywords)
    return arguments[0]  # The type round it adds nothing: a date's text is read when it is met.


def _text_as(text: str, example: Any) -> Any:
    """The key of the example's kind that the text spells, or else the text."""
    with contextlib.suppress(*_UNREADABLE):
        if isinstance(example, tuple):
            if _SEPARATOR in text:
                return tuple(text.split(_SEPARATOR))
            return _plain(_from_repr(ast.parse(text, mode="eval").body))
        if isinstance(example, np.datetime64):
            return _plain(datetime.datetime.fromisoformat(text.strip()))
        if isinstance(example, int | float):
            truth = {"true": 1, "false": 0}.get(text.strip().lower())
            number = _plain(decimal.Decimal(text)) if truth is None else truth
            return float(number) if isinstance(number, str) else number
    return text


def _read_as(key: Any, example: Any) -> Any:
    """A file has no types, so text meets a number, a date or a tuple as what it spells."""
    if isinstance(key, tuple) and len(key) == 1:
        key = key[0]
    if isinstance(example, tuple) and len(example) == 1:
        example = example[0]
    if isinstance(key, str):
        key = _text_as(key, example)
    if isinstance(key, tuple) and isinstance(example, tuple) and len(key) == len(example):
        return tuple(map(_read_as, key, example))
    return key


def _match(keys: Array, fitted: Array) -> Int64s:
    """The place of each key among the fitted ones, or -1."""
    if keys.dtype == fitted.dtype and (keys.dtype != object or _all_text(keys, fitted)):
        import pyarrow as pa
        from pyarrow import compute

        return compute.index_in(pa.array(keys), pa.array(fitted)).fill_null(-1).to_numpy()
    new = list(map(_plain, keys))
    old = fitted.tolist() if fitted.dtype == object else list(map(_plain, fitted))
    exact = dict(zip(old, range(len(old)), strict=True))
    places = np.array(
        [exact.get(key, exact.get(str(given), -1)) for given, key in zip(keys, new, strict=True)]
    )
    if places.min() >= 0 or _kind(new[0]) == _kind(old[0]):
        return places
    by_value: dict[Any, list[int]] = {}
    for place, key in enumerate(old):
        by_value.setdefault(_read_as(key, new[0]), []).append(place)
    example = next(iter(by_value))
    for at in np.flatnonzero(places < 0):
        places[at], *others = by_value.get(_read_as(new[at], example), [-1])
        if others:
            raise ValueError(
                f"The group {new[at]!r} could be the fit's {old[places[at]]!r} or "
                f"{old[others[0]]!r}. Give groups as text, as the fit had them."
            )
    return places


def _kind(key: Any) -> object:
    return tuple(map(_kind, key)) if isinstance(key, tuple) else type(key)


def _all_text(*arrays: Array) -> bool:
    return all(set(map(type, keys)) == {str} for keys in arrays)


def match_groups(groups: Any, n_rows: int, fitted: Array, names: list[str] | None) -> Int64s:
    """Each row's place among the `fitted` keys. Unknown groups get -1, and a warning."""
    columns, places = split_columns("groups", groups, n_rows), np.full(n_rows, -1)
    keys, codes = _number_rows(columns)
    if order := places_by_name(key_names(groups), names):
        keys = _objects(tuple(key[at] for at in order) for key in keys)
    if len(columns) == 1 and isinstance(keys[0], tuple) and _all_text(fitted):
        # Format version 1 holds a tuple as its text, which not every value can be read back from.
        texts = {text: place for place, text in enumerate(fitted)}
        places[:] = [texts.get(str(key), -1) for key in columns[0]]
    sought = np.flatnonzero(np.bincount(codes[places < 0], minlength=len(keys)))
    if len(fitted) and len(sought):
        by_key = np.full(len(keys), -1)
        by_key[sought] = _match(keys[sought], fitted)
        places = np.where(places < 0, by_key[codes], places)
    if len(unknown := codes[places < 0]):
        count = len(np.unique(unknown))
        warn(
            f"The model does not know {count:,} {'group' if count == 1 else 'groups'}, such as "
            f"{_plain(keys[unknown[0]])!r}, so {len(unknown):,} of {n_rows:,} rows get the "
            "label -1.",
            UnknownGroupWarning,
        )
    return places


def pack_keys(keys: Array) -> Any:
    """For a model file: an array of numbers or times as it is, and other keys as JSON."""

    def packed(key: Any) -> Any:
        if isinstance(key, np.datetime64 | np.timedelta64):
            return {"type": key.dtype.name, "count": int(key.astype(np.int64))}
        return list(map(packed, key)) if isinstance(key, tuple) else key

    return list(map(packed, keys)) if keys.dtype == object else keys


def unpack_keys(packed: Any) -> Array:
    def unpacked(key: Any) -> Any:
        if isinstance(key, dict):
            return _plain(np.int64(key["count"]).astype(key["type"]))
        return tuple(map(unpacked, key)) if isinstance(key, list) else _plain(key)

    keys = _objects(map(unpacked, packed)) if isinstance(packed, list) else packed
    if not isinstance(keys, np.ndarray) or keys.ndim != 1:
        raise ValueError("its groups are not a list of keys")
    return keys
