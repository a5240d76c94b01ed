"""Columns of cells, whatever they hold."""

import contextlib
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from densescan.runtime.arrays import Array

SAMPLE = 1000
MISSING = r"(?i:#?n/?a|na[nt]|null|none|<na>|\\n)"  # In a column of numbers or times.


class Parsed(NamedTuple):
    values: Array  # Meaningless where blank or bad.
    blank: Array
    bad: Array
    kind: str = "a number"  # What a bad cell is not.


def is_text(cells: Any) -> bool:
    return cells.type in (pa.string(), pa.large_string(), pa.string_view())


def flags(cells: Any) -> Array:
    """Arrow's booleans as NumPy's, with False for null."""
    return np.array(cells.fill_null(False) if cells.null_count else cells, bool)


def matching(cells: Any, pattern: str) -> Array:
    return flags(compute.match_substring_regex(cells, f"^(?:{pattern})$"))


def text_bytes(cells: pa.Array) -> pa.Buffer:
    """Of all the cells, end to end."""
    (_, offsets, data), kind = cells.buffers(), "i4" if cells.type == pa.string() else "i8"
    start, end = np.frombuffer(offsets, kind, len(cells) + cells.offset + 1)[[cells.offset, -1]]
    return (data or pa.py_buffer(b""))[start:end]


def holds(cells: Any, marks: str) -> bool:
    """Whether any cell has any of these ASCII marks. Many times as fast as a pattern."""
    parts = (bytes(text_bytes(part)) for part in getattr(cells, "chunks", [cells]) if len(part))
    return any(mark in data for data in parts for mark in marks.encode())


def plain(cells: Any) -> Any:
    """Without dictionary encoding, and with text and tensors in types that every kernel takes."""
    if isinstance(cells.type, pa.FixedShapeTensorType):
        return cells.cast(cells.type.storage_type)
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    return cells.cast(pa.large_string()) if cells.type == pa.string_view() else cells


def tidy_text(cells: Any, missing: str | None = None) -> Any:
    """Trimmed and in one Unicode form, and null where blank or where `missing` matches."""
    cells = compute.utf8_trim_whitespace(plain(cells).cast(pa.large_string()))
    if not compute.all(compute.string_is_ascii(cells)).as_py():
        # Arrow's own normaliser does not compose.
        normal = [cell and unicodedata.normalize("NFKC", cell) for cell in cells.to_pylist()]
        cells = pa.chunked_array([pa.array(normal, cells.type)])
    blank = matching(cells, f"|{missing}") if missing else compute.equal(cells, "")
    return compute.if_else(blank, None, cells)


def losslessly_typed(cells: Any) -> Any:
    """Text as numbers, where that loses nothing: not 007, 1.10, nan or an id of 20 digits."""
    if not is_text(cells):
        return cells
    filled = compute.if_else(compute.equal(cells, ""), None, cells)
    for kind in (pa.int64(), pa.float64()) if filled.null_count < len(filled) else ():
        with contextlib.suppress(pa.ArrowInvalid):
            filled[:SAMPLE].cast(kind)  # A cast is slow to fail on a long column.
            numbers, spelt = filled.cast(kind), compute.replace_substring_regex(filled, r"\.0$", "")
            if numbers.cast(spelt.type).equals(spelt) and not holds(spelt, "n"):
                return numbers
    return cells
