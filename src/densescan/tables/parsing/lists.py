"""Columns with a list of numbers in each cell, such as embeddings."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from densescan.inputs.blocks import all_finite, rows_with
from densescan.inputs.points import SHORT_TYPES, WIDEST_NARROW
from densescan.runtime.arrays import Array
from densescan.tables.parsing.cells import (
    SAMPLE,
    Parsed,
    holds,
    is_text,
    matching,
    plain,
    tidy_text,
)
from densescan.tables.parsing.numbers import as_floats, is_numeric

_NUMBER = r"-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?"
_GAP = r"\s*,\s*|\s+"  # NumPy prints no commas, and pandas writes its arrays so.
_SPELT_LIST = rf"\s*\[\s*{_NUMBER}(?:(?:{_GAP}){_NUMBER})*\s*\]\s*"
_ABRIDGED = rf"\s*\[\s*(?:{_NUMBER}(?:{_GAP}))+\.\.\.(?:(?:{_GAP}){_NUMBER})+\s*\]\s*"
_FEW = 100
_SHORT_TYPES = [pa.from_numpy_dtype(dtype) for dtype in SHORT_TYPES]


def is_list_of_numbers(cells: Any) -> bool:
    kind = getattr(cells.type, "storage_type", cells.type)
    return "list<" in str(kind) and is_numeric(getattr(kind, "value_type", kind))


def holds_lists(cells: Any) -> bool:
    """Also as text such as [1, 2]: CSV has no other way, and one odd JSON value makes it so."""
    head = plain(cells[:_FEW])
    if not is_text(head):
        return is_list_of_numbers(head)
    return holds(head, "[") and bool(
        matching(tidy_text(head).drop_null(), f"(?:{_SPELT_LIST}|{_ABRIDGED})").mean() > 0.5
    )


def _from_text(cells: Any) -> Any:
    """Null where a cell spells no list of numbers."""
    if matching(cells[:_FEW], _ABRIDGED).any():
        raise ValueError(
            "A column's lists have ... in place of most of their numbers, as NumPy prints long "
            "arrays, so those numbers are not in the file. Save the table again, as Parquet."
        )
    parts = []
    for start in range(0, len(cells), SAMPLE):
        texts = cells[start : start + SAMPLE]
        texts = compute.if_else(matching(texts, _SPELT_LIST), texts, None)
        numbers = compute.ascii_trim(texts, "[] \t\r\n\f").combine_chunks()
        split = compute.ascii_split_whitespace(compute.replace_substring(numbers, ",", " "))
        values = split.values.cast(pa.float64())
        parts.append(pa.ListArray.from_arrays(split.offsets, values, mask=split.is_null()))
    return pa.chunked_array(parts)


def in_one_piece(cells: Any) -> Any:
    """Such a column can be read as a matrix with no copy. Arrow's lists hold 2**31 values."""
    return cells.combine_chunks() if cells.num_chunks > 1 and cells.nbytes < 2**31 else cells


def _as_lists(cells: Any) -> tuple[Any, Array]:
    """With their lengths, which are 0 for null."""
    cells = plain(cells)
    cells = _from_text(cells) if is_text(cells) else cells
    return cells, np.asarray(compute.list_value_length(cells).fill_null(0))


def _commonest(lengths: Array) -> int:
    return int(np.bincount(lengths[lengths > 0], minlength=1).argmax())


def usual_length(cells: Any) -> int:
    """0 if every list is null or empty."""
    return _commonest(_as_lists(cells)[1])


def parse_lists(cells: Any, length: int | None = None) -> Parsed:
    """A row of values for each cell. Unless given, the commonest length is the right one."""
    cells, lengths = _as_lists(cells)
    width = length or _commonest(lengths) or 1
    fits = lengths == width
    flat = compute.list_flatten(cells if fits.all() else cells.filter(fits))
    stays_short = width > WIDEST_NARROW and flat.type in _SHORT_TYPES
    whole = (np.asarray(flat) if stays_short else as_floats(flat)).reshape(-1, width)
    values, bad = whole, ~fits
    if not all_finite(whole):
        bad[fits] = rows_with(lambda rows: ~np.isfinite(rows), whole)
    if not fits.all():
        values = np.full((len(cells), width), np.nan if whole.dtype.kind == "f" else 0, whole.dtype)
        values[fits] = whole
    return Parsed(values, np.zeros(len(cells), bool), bad, f"a list of {width} numbers")
