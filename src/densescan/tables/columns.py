"""Which columns, and their numbers."""

import contextlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyarrow import compute

from densescan.inputs.points import CellError
from densescan.runtime.arrays import Array
from densescan.tables.read import Source


def _listing(source: Source) -> str:
    names = source.table.column_names
    return ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")


def _find_column(source: Source, wanted: str) -> str:
    names = source.table.column_names
    matches = [name for name in names if name == wanted] or [
        name for name in names if name.strip().casefold() == wanted.strip().casefold()
    ]
    if len(matches) != 1:
        problem = "several columns named" if matches else "no column"
        raise ValueError(f"{source.path} has {problem} {wanted!r}. It has {_listing(source)}.")
    return matches[0]


def _parse(cells: pa.ChunkedArray) -> Array:
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
        cells = compute.utf8_trim_whitespace(cells)
    return cells.cast(pa.float64(), safe=False).to_numpy()


def _numbers(source: Source, name: str) -> Array:
    cells = source.table[name]
    try:
        return _parse(cells)
    except pa.ArrowNotImplementedError:
        raise ValueError(f"Column {name!r} holds {cells.type}, not numbers.") from None
    except pa.ArrowInvalid:
        good, bad = 0, len(cells)  # Arrow does not say which row, so bisect.
        while bad - good > 1:
            middle = (good + bad) // 2
            try:
                _parse(cells[good:middle])
                good = middle
            except pa.ArrowInvalid:
                bad = middle
        text = cells[good].as_py()
        raise ValueError(f"{_place(source, good, name)} is {text!r}, not a number.") from None


def _place(source: Source, row: int, name: str) -> str:
    return f"{source.path}: data row {row + 1}, column {name!r}"


def features(source: Source, wanted: list[str] | None) -> tuple[Array, list[str]]:
    """The matrix to cluster, and its columns' names as the file spells them."""
    if wanted is None:
        if source.matrix is None:
            raise ValueError(
                f"Name the columns with --columns, or with --lat and --lon. "
                f"{source.path} has {_listing(source)}."
            )
        return source.matrix, source.table.column_names
    names = [_find_column(source, name) for name in wanted]
    if len(set(names)) < len(names):
        raise ValueError(f"A column is named twice in {', '.join(names)}.")
    return np.column_stack([_numbers(source, name) for name in names]), names


@contextlib.contextmanager
def naming_cells(source: Source, names: list[str]) -> Iterator[None]:
    """Reword an error about a cell of the matrix in terms of the file."""
    try:
        yield
    except CellError as error:
        place = _place(source, error.row, names[error.column])
        raise ValueError(f"{place} {error.explanation}") from None
