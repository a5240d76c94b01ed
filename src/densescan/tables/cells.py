"""Turns cells into numbers, however the file spells them."""

import contextlib
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from densescan.runtime.arrays import Array
from densescan.tables.source import Source, is_text

_SAMPLE = 1000
_OTHER_MARK = {".": ",", ",": "."}


class Parsed(NamedTuple):
    values: Array  # Meaningless where blank or bad.
    blank: Array
    bad: Array


def flags(cells: Any) -> Array:
    """Arrow's booleans as NumPy's, with False for null."""
    return np.array(cells.fill_null(False), bool)


def plain(cells: Any) -> Any:
    """Without dictionary encoding, and with text in the one type that every kernel takes."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    return cells.cast(pa.large_string()) if cells.type == pa.string_view() else cells


def tidy_text(cells: Any) -> Any:
    """Trimmed and in one Unicode form, and null where blank."""
    cells = compute.utf8_trim_whitespace(cells if is_text(cells) else cells.cast(pa.string()))
    if not compute.all(compute.string_is_ascii(cells)).as_py():
        import unicodedata  # Arrow's own normaliser does not compose.

        normal = [cell and unicodedata.normalize("NFKC", cell) for cell in cells.to_pylist()]
        cells = pa.chunked_array([pa.array(normal, cells.type)])
    return compute.if_else(compute.equal(cells, ""), None, cells)


def _matching(cells: Any, pattern: str) -> Array:
    return flags(compute.match_substring_regex(cells, f"^(?:{pattern})$"))


def _spelt_with(cells: Any, mark: str) -> Array:
    """Which cells are numbers, if this is the decimal mark."""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]} ']\d{{3}})+)"
    return _matching(cells, rf"[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?")


def _signs_tidied(cells: Any) -> Any:
    cells = compute.replace_substring_regex(tidy_text(cells), "^[\u2212\u2013]", "-")
    return compute.utf8_rtrim(compute.replace_substring(cells, "\u2019", "'"), "° ")


def _evidence(cells: Any) -> str | None:
    """The decimal mark, if some cells can be read in only one way."""
    point, comma = _spelt_with(cells, "."), _spelt_with(cells, ",")
    lead = int(point.sum()) - int(comma.sum())
    return "." if lead > 0 else "," if lead < 0 else None


def _decimal_mark(source: Source, name: str, cells: Any, is_angle: bool) -> str:
    if mark := _evidence(cells):
        return mark
    commas = _spelt_with(cells, ",") & _matching(cells, ".*,.*")
    points = _spelt_with(cells, ".") & _matching(cells, r".*\..*")
    if is_angle or not (commas.any() or points.any()):  # No angle reaches a thousand.
        return "," if commas.sum() > points.sum() else "."
    samples = (plain(column[:_SAMPLE]) for column in source.table.columns)
    marks = {_evidence(_signs_tidied(sample)) for sample in samples if is_text(sample)} - {None}
    if not commas.any() and source.delimiter != ";" and marks != {","}:
        return "."
    if len(marks) == 1:
        return str(marks.pop())
    row = int((commas | points).argmax())
    raise ValueError(
        f"{source.name}: {source.place(row)}, column {name!r} is {cells[row].as_py()!r}, which may "
        "have decimals or thousands. Say which mark is the decimal one: --decimal point or comma."
    )


def _as_floats(cells: Any) -> Array:
    keep = cells.type == pa.float32()
    return np.asarray(cells if keep else cells.cast(pa.float64(), safe=False))


def parse_numbers(source: Source, name: str, decimal: str | None, is_angle: bool = False) -> Parsed:
    cells = plain(source.table[name])
    if (
        pa.types.is_temporal(cells.type)
        or pa.types.is_nested(cells.type)
        or pa.types.is_binary(cells.type)
    ):
        raise ValueError(f"{source.name}: column {name!r} holds {cells.type}, not numbers.")
    if not is_text(cells):
        values = _as_floats(cells)
        return Parsed(values, np.isnan(values), np.isinf(values))
    if (decimal or _evidence(cells[:_SAMPLE])) == ".":
        try:
            values = _as_floats(cells)
            blank = flags(cells.is_null()) if cells.null_count else np.zeros(len(values), bool)
            return Parsed(values, blank, ~(np.isfinite(values) | blank))
        except pa.ArrowInvalid:
            pass
    cells = _signs_tidied(cells)
    mark = decimal or _decimal_mark(source, name, cells, is_angle)
    numbers = compute.if_else(_spelt_with(cells, mark), cells, None)
    for old, new in ((_OTHER_MARK[mark], ""), (" ", ""), ("'", ""), ("+", ""), (mark, ".")):
        numbers = compute.replace_substring(numbers, old, new)
    values, blank = _as_floats(numbers), flags(cells.is_null())
    return Parsed(values, blank, ~(np.isfinite(values) | blank))


def with_types(table: pa.Table, measures: list[str]) -> pa.Table:
    """Text columns as numbers, where that loses nothing: not 007, 1.10 or an id of 20 digits.

    The `measures` are known to be numbers, so their spelling does not matter.
    """

    def typed(cells: Any, kind: pa.DataType, any_spelling: bool) -> Any:
        numbers = cells.cast(kind)
        spelt = compute.replace_substring_regex(cells, r"\.0$", "")
        if not (any_spelling or numbers.cast(pa.string()).equals(spelt)):
            raise pa.ArrowInvalid
        return numbers

    columns = []
    for name, cells in zip(table.column_names, table.columns, strict=True):
        filled = compute.if_else(compute.equal(cells, ""), None, cells)
        for kind in (pa.int64(), pa.float64()) if filled.null_count < len(filled) else ():
            with contextlib.suppress(pa.ArrowInvalid):
                typed(filled[:_SAMPLE], kind, name in measures)
                cells = typed(filled, kind, name in measures)
                break
        columns.append(cells)
    return pa.table(columns, table.column_names)
