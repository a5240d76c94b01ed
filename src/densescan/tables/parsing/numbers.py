"""Turns cells into numbers, however the file spells them."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from densescan.runtime.arrays import Array
from densescan.tables.parsing.cells import (
    MISSING,
    SAMPLE,
    Parsed,
    flags,
    holds,
    is_text,
    matching,
    plain,
    tidy_text,
)
from densescan.tables.source import Reading, Source

_OTHER_MARK = {".": ",", ",": "."}
DOUBTFUL = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_MOST_WITNESSES = 10


def number_pattern(mark: str) -> str:
    """The numbers that have this decimal mark, or none."""
    groups = "|".join(rf"(?:[{gap}]\d{{3}})+" for gap in (_OTHER_MARK[mark], r" \xa0", "'"))
    ungrouped = rf"(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    return rf"[-+]?(?:{ungrouped}|[1-9]\d{{0,2}}(?:{groups})(?:[{mark}]\d*)?)"


def _tidy(cells: Any) -> Any:
    cells = compute.replace_substring_regex(tidy_text(cells, MISSING), "^[\u2212\u2013]", "-")
    return compute.utf8_rtrim(compute.replace_substring(cells, "\u2019", "'"), "° ")


def _evidence(cells: Any) -> str | None:
    """The decimal mark, if some cells can be read in only one way."""
    if not is_text(plain(cells)):
        return None
    cells = _tidy(cells)
    points, commas = (matching(cells, number_pattern(mark)).sum() for mark in ".,")
    return "." if points > commas else "," if commas > points else None


def _unanimous(marks: set[str | None]) -> str | None:
    return (marks - {None}).pop() if len(marks - {None}) == 1 else None


def _dialect_mark(source: Source) -> str | None:
    """By the unquoted columns that hold only numbers, several of them with plain decimals."""
    marks: set[str | None] = set()
    for name, cells in zip(source.table.column_names, source.table[:SAMPLE].columns, strict=True):
        cells = _tidy(cells).drop_null()
        for mark in ".," if name not in source.quoted else "":
            decimals = matching(cells, rf"[-+]?\d*[{mark}]\d+") & ~matching(cells, DOUBTFUL)
            if decimals.sum() > 1 and matching(cells, number_pattern(mark)).all():
                marks.add(mark)
    return _unanimous(marks)


def _decimal_mark(
    source: Source, name: str, reading: Reading, beside: Sequence[str], is_angle: bool
) -> str:
    """It matters only for a cell such as 1.234. The column itself decides, then the others in use,
    then the file's dialect. The rows up to that cell, which are all that a stream has, must agree.
    """
    cells = plain(source.table[name])
    bare_point_is_decimal = source.delimiter == "," and name not in source.quoted
    if not holds(cells, "," if bare_point_is_decimal else ".,"):
        return "."

    def shown(n_rows: int, names: Sequence[str]) -> str | None:
        earlier = ((reading.settled(f"mark of {each}"), source.table[each]) for each in names)
        return _unanimous({mark or _evidence(column[:n_rows]) for mark, column in earlier})

    head_shows = shown(SAMPLE, [name])
    own, taken = head_shows or _evidence(cells), reading.settled(f"guess for {name}")
    doubtful = matching(_tidy(cells[:SAMPLE] if head_shows else cells), DOUBTFUL)
    row, mark = int(doubtful.argmax()), own or taken or "."
    if doubtful.any():
        spelt, others = _tidy(cells[row : row + 1])[0].as_py()[-4], beside[:_MOST_WITNESSES]
        if spelt == "." and bare_point_is_decimal:
            return "."
        if is_angle:  # No angle reaches a thousand.
            return own or spelt
        usual = "." if spelt == "." and source.delimiter != ";" else None
        taken = taken or shown(row + 1, [name]) or shown(row + 1, others) or usual
        whole = source.delimiter is not None and not reading.in_parts
        final = own or shown(SAMPLE, others) or (_dialect_mark(source) if whole else None) or taken
        mark = final if final and (taken or not reading.in_parts) else ""
        reading.settled(f"guess for {name}", mark)
    if not mark or (taken or mark) != mark:
        problem = "which may have decimals or thousands"
        raise source.doubt(
            row,
            name,
            f"{problem if doubtful.any() else 'which has another decimal mark than was assumed'}. "
            "Say which mark is the decimal one: --decimal point or comma",
        )
    reading.settled(f"mark of {name}", own)
    return mark


def as_floats(cells: Any) -> Array:
    keep = cells.type == pa.float32()
    return np.asarray(cells if keep else cells.cast(pa.float64(), safe=False))


def judged(values: Array) -> Parsed:
    return Parsed(values, np.isnan(values), np.isinf(values))


def is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests) or pa.types.is_null(kind)


def parse_numbers(
    source: Source, name: str, reading: Reading, beside: Sequence[str] = (), is_angle: bool = False
) -> Parsed:
    """`beside` are the other columns of numbers that are in use."""
    cells = plain(source.table[name])
    if is_numeric(cells.type):
        return judged(as_floats(cells))
    if not is_text(cells):
        return Parsed(np.full(len(cells), np.nan), flags(cells.is_null()), flags(cells.is_valid()))
    mark = reading.decimal or _decimal_mark(source, name, reading, beside, is_angle)
    if mark == ".":
        with contextlib.suppress(pa.ArrowInvalid):
            return judged(as_floats(cells))
    cells = _tidy(cells)
    numbers = compute.if_else(matching(cells, number_pattern(mark)), cells, None)
    for old, new in ((_OTHER_MARK[mark], ""), (" ", ""), ("'", ""), ("+", ""), (mark, ".")):
        numbers = compute.replace_substring(numbers, old, new)
    values, blank = as_floats(numbers), flags(cells.is_null())
    return Parsed(values, blank, ~(np.isfinite(values) | blank))
