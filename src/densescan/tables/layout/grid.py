"""Finds the table in a grid of cells as people lay one out: under titles, with blank rows."""

import contextlib
import datetime
import itertools
import json
import re
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from densescan.inputs.axis_names import folded
from densescan.tables.parsing.cells import MISSING
from densescan.tables.parsing.lists import is_list_of_numbers
from densescan.tables.parsing.numbers import number_pattern
from densescan.tables.source import Reading

SAMPLE_ROWS = 200
_NUMBER = re.compile(
    rf"\s*[\u2212\u2013]?(?:{number_pattern('.')}|{number_pattern(',')})(?<!,)°?\s*"
)
_NO_WORD = re.compile(rf"\W*(?:{MISSING}\W*)?")

Row = Sequence[Any]


class Header(NamedTuple):
    names: list[str]
    start: int  # The index of the first row of data.
    numeric: list[int]  # The columns that hold numbers.
    notes: list[str]
    absent: bool = False
    needs_next_row: bool = False  # To tell whether the last row is the header.


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_number(cell: object) -> bool:
    return bool(_NUMBER.fullmatch(cell)) if isinstance(cell, str) else cell is not None


def is_word(cell: object) -> bool:
    return isinstance(cell, str) and not (is_number(cell) or _NO_WORD.fullmatch(cell))


def cells_at(row: Row, columns: list[int]) -> list[Any]:
    return [row[at] for at in columns if at < len(row) and not is_blank(row[at])]


def count_named(row: Row, reading: Reading, among: list[int] | None = None) -> int:
    """How many of the columns that are asked for the row names. A position is no name."""
    names = {folded(str(cell)) for cell in (cells_at(row, among) if among else row)}.intersection(
        reading.names
    )
    return sum(not (name.isdecimal() and int(name) < len(row)) for name in names)


def usual_width(rows: Sequence[Row]) -> int:
    return statistics.mode(map(len, rows[::-1] or [()]))


def find_header(rows: Sequence[Row], reading: Reading) -> Header:
    """The header names the columns that are asked for, or else has the most words above numbers.

    None of the `rows` is blank.
    """
    if not rows:
        return Header([], 0, [], [])
    body = rows[len(rows) // 2 :]
    body = [row for row in body if any(map(is_number, row))] or body
    width, numeric = usual_width(body), []
    for column in range(max(map(len, body))):
        cells = [cell for row in body for cell in cells_at(row, [column])]
        if sum(map(is_number, cells)) > sum(map(is_word, cells)):
            numeric.append(column)
    words = [sum(map(is_word, cells_at(row, numeric))) for row in rows]
    numbers = [[str(c).strip() for c in cells_at(row, numeric) if is_number(c)] for row in rows]
    filled = [sum(not is_blank(cell) for cell in row) for row in rows]
    named = [
        count_named(row, reading, numeric if each else None)
        for row, each in zip(rows, numbers, strict=True)
    ]
    start = next((at for at, each in enumerate(numbers) if 2 * len(each) > len(numeric)), len(rows))

    def counts_columns(at: int) -> bool:
        """As 0, 1, 2 do, which pandas writes when the columns have no names."""
        enough = len(numbers[at]) >= min(width, 2)
        return enough and numbers[at] == list(map(str, range(len(numbers[at]))))

    def is_header(at: int) -> bool:
        if named[at] > (at > start) or at > start or filled[at] < min(width, 2):
            return named[at] > (at > start)  # A lone cell is a title.
        if not numbers[at]:
            return words[at] > 0 or not numeric
        years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in numbers[at])
        steps = {int(b) - int(a) for a, b in itertools.pairwise(numbers[at])} if years else {0}
        if counts_columns(at):
            below = numbers[at + 1] if at + 1 < len(rows) else ["0"]
            return is_blank(rows[at][0]) or not any(cell.lstrip("-").isdecimal() for cell in below)
        if steps in ({1}, {5}, {10}) or (years and words[at]):
            return any(map(is_word, rows[at]))
        return words[at] > 1 and all(map(str.isdecimal, numbers[at]))

    def fitness(at: int) -> tuple[int, int, int]:
        return named[at], words[at], filled[at] - 2 * len(numbers[at])

    def is_title(at: int) -> bool:
        only_blanks_for_numbers = len(rows[at]) == width and not (words[at] or reading.header)
        return filled[at] < min(width, 2) and not (
            only_blanks_for_numbers or (numbers[at] and rows[at][1:])
        )

    first = next(itertools.filterfalse(is_title, range(len(rows))), 0)
    at = max(filter(is_header, range(len(rows))), key=fitness, default=None)
    if reading.header is False or (at is None and not reading.header):
        note = "The first row was taken as data, in columns 0, 1, ...; see --header, --delimiter."
        notes = [note] if reading.header is None else []
        undecided = bool(notes) and first == len(rows) - 1 and counts_columns(first)
        return Header(list(map(str, range(width))), first, numeric, notes, True, undecided)
    at = first if at is None else at
    above = [row for row in range(at) if len(numbers[row]) > 1 and not words[row]]
    if above and (above[1:] or max(named[: above[0]], default=0) > 1) and not reading.header:
        raise ValueError(
            f"rows such as {list(rows[above[0]][:5])} are above the header {list(rows[at][:5])}. "
            "Keep one table to a file, or give --header to pass over them"
        )
    guessed = (numbers[at] or not numeric) and not named[at] and reading.header is None
    notes = ["The first row was taken as the header; if it is data, give --no-header."]
    names = ["" if cell is None else str(cell) for cell in rows[at]]
    return Header(names, at + 1, numeric, notes if guessed else [])


def _without_needless_precision(cells: pa.Array) -> pa.Array:
    for coarser in (pa.date32(), pa.timestamp("s")) if pa.types.is_timestamp(cells.type) else ():
        if cells.cast(coarser, safe=False).cast(cells.type).equals(cells):
            return cells.cast(coarser)
    return cells


def column_of(values: Sequence[Any]) -> pa.Array:
    """A typed column where the values are of one plain kind, and otherwise text."""
    kinds = set(map(type, values)) - {type(None)}
    exact = kinds == {int, float} and all(abs(v) < 2**53 for v in values if isinstance(v, int))
    if exact or (len(kinds) <= 1 and not kinds & {dict, datetime.timedelta, datetime.time}):
        with contextlib.suppress(OverflowError, UnicodeError, pa.ArrowException):
            cells = pa.array(values, None if kinds else pa.string())
            if list not in kinds or is_list_of_numbers(cells):
                return _without_needless_precision(cells)

    def text(value: object) -> str | None:
        if isinstance(value, dict | list | bool):
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, float) and re.fullmatch(r"-?\d{1,3}\.\d{3}", str(value)):
            return f"{value}0"  # Or it could be read back as thousands.
        return None if value is None else str(value)

    # JSON can hold half of a surrogate pair, and UTF-8 cannot.
    texts = (cell and cell.encode(errors="backslashreplace") for cell in map(text, values))
    return pa.array(texts, pa.string())
