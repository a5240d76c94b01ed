"""Finds the table in a grid of cells as people lay one out: under titles, with blank rows."""

import contextlib
import datetime
import json
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

SAMPLE_ROWS = 200
_NUMBER = re.compile(r"\s*[-+\u2212]?[.,]?\d[\d.,\s]*(e[-+]?\d+)?\s*", re.IGNORECASE)
_MISSING = re.compile(r"\W*(n/?a|nan|null|none)?\W*", re.IGNORECASE)

Row = Sequence[Any]


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _is_number(cell: object) -> bool:
    return bool(_NUMBER.fullmatch(cell)) if isinstance(cell, str) else cell is not None


def find_header(rows: Sequence[Row]) -> tuple[list[str], int]:
    """The column names, and the index of the first row after them.

    The header is the row, above the first row of numbers, that best names the numbers' columns.
    """
    filled = {at: row for at, row in enumerate(rows[:SAMPLE_ROWS]) if not all(map(is_blank, row))}
    if not filled:
        raise ValueError("it has no rows")
    body = list(filled.values())[len(filled) // 2 :]
    numeric = []
    for column in range(max(map(len, body))):
        cells = [row[column] for row in body if column < len(row) and not is_blank(row[column])]
        if 2 * sum(map(_is_number, cells)) > len(cells):
            numeric.append(column)

    def above_numbers(row: Row) -> list[Any]:
        return [row[at] for at in numeric if at < len(row) and not is_blank(row[at])]

    def numbers(at: int) -> int:
        return sum(map(_is_number, above_numbers(filled[at])))

    def fitness(at: int) -> tuple[int, int]:
        cells = above_numbers(filled[at])
        words = sum(not _is_number(cell) and not _MISSING.fullmatch(str(cell)) for cell in cells)
        return words, sum(not is_blank(cell) for cell in filled[at]) - 2 * numbers(at)

    first = min(filled)
    start = next((at for at in filled if 2 * numbers(at) > len(numeric)), len(rows))
    # That row may itself be the header, of columns named by years.
    header = max(
        (at for at in filled if at <= start),
        key=lambda at: fitness(at) if at < start or fitness(at)[0] else (-1, 0),
    )
    names = ["" if cell is None else str(cell) for cell in filled[header]]
    given = [name for name in names if name.strip()]
    if (
        start == first
        and all(map(_is_number, given))
        and given != list(map(str, range(len(given))))
    ):
        return [str(column) for column in range(len(names))], first
    return names, header + 1


def _without_needless_precision(cells: pa.Array) -> pa.Array:
    for coarser in (pa.date32(), pa.timestamp("s")) if pa.types.is_timestamp(cells.type) else ():
        if cells.cast(coarser, safe=False).cast(cells.type).equals(cells):
            return cells.cast(coarser)
    return cells


def column_of(values: Sequence[Any]) -> pa.Array:
    """A typed column where the values are of one plain kind, and otherwise text."""
    kinds = set(map(type, values)) - {type(None)}
    exact = kinds == {int, float} and all(abs(v) < 2**53 for v in values if isinstance(v, int))
    if exact or (len(kinds) == 1 and not kinds & {dict, list, datetime.timedelta, datetime.time}):
        with contextlib.suppress(OverflowError, UnicodeError):
            return _without_needless_precision(pa.array(values))

    def text(value: object) -> str | None:
        if isinstance(value, dict | list | bool):
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, float) and re.fullmatch(r"-?\d{1,3}\.\d{3}", str(value)):
            return f"{value}0"  # Or it could be read back as thousands.
        return None if value is None else str(value)

    # JSON can hold half of a surrogate pair, and UTF-8 cannot.
    texts = (cell and cell.encode(errors="backslashreplace") for cell in map(text, values))
    return pa.array(texts, pa.string())


def table_of(names: list[str], rows: Sequence[Row], padding: object) -> pa.Table:
    columns = [[row[at] if at < len(row) else padding for row in rows] for at in range(len(names))]
    return pa.table([column_of(column) for column in columns], names)
