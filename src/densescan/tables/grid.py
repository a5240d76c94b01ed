"""Finds the table in a grid of cells as people lay one out: under titles, with blank rows."""

import json
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

SAMPLE_ROWS = 200
_NUMBER = re.compile(r"\s*[-+\u2212]?[.,]?\d[\d.,\s]*(e[-+]?\d+)?\s*", re.IGNORECASE)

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

    def fitness(at: int) -> tuple[int, int]:
        words = sum(not _is_number(cell) for cell in above_numbers(filled[at]))
        return words, sum(not is_blank(cell) for cell in filled[at])

    first = min(filled)
    data = (
        at
        for at, row in filled.items()
        if 2 * sum(map(_is_number, above_numbers(row))) > len(numeric)
    )
    start = next(data, len(rows))
    header = max((at for at in filled if at < start), key=fitness, default=first)
    names = ["" if cell is None else str(cell) for cell in filled[header]]
    positions = [str(column) for column in range(len(names))]
    if start == first and all(map(_is_number, filled[first])) and names != positions:
        return positions, first
    return names, header + 1


def column_of(values: Sequence[Any]) -> pa.Array:
    """A typed column where the values are of one plain kind, and otherwise text."""
    kinds = set(map(type, values)) - {type(None)}
    exact = kinds == {int, float} and all(abs(v) < 2**53 for v in values if isinstance(v, int))
    if exact or (len(kinds) == 1 and not kinds & {dict, list}):
        try:
            return pa.array(values)
        except OverflowError:
            pass

    def text(value: object) -> str | None:
        if isinstance(value, dict | list | bool):
            return json.dumps(value, ensure_ascii=False)
        return None if value is None else str(value)

    return pa.array(map(text, values), pa.string())


def table_of(names: list[str], rows: Sequence[Row], padding: object) -> pa.Table:
    columns = [[row[at] if at < len(row) else padding for row in rows] for at in range(len(names))]
    return pa.table([column_of(column) for column in columns], names)
