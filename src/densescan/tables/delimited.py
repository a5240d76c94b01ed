"""CSV and its relatives. Every cell stays the text that it is."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from densescan.runtime.threads import Team
from densescan.tables.grid import SAMPLE_ROWS, find_header, is_blank, table_of
from densescan.tables.source import Source, is_text
from densescan.tables.text import MAX_LINE_BYTES, Text

_DELIMITERS = "\t;|,"  # Ties go to the earlier: a comma is the likeliest to be part of a cell.
_PLAIN_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?", re.IGNORECASE)
_HALF_QUOTED = re.compile(rb'"(?<![^\t\n]")([^\t\r\n]*[^"\t\r\n])?[\t\r\n]')
_WRITE_ROWS = 2**16


def _records(
    text: Text, delimiter: str, spaced: bool, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it starts."""
    reader = csv.reader(text.lines(), delimiter=delimiter, skipinitialspace=spaced, strict=strict)
    line = 1
    try:
        for row in reader:
            yield line, [] if len(row) == 1 and row[0].startswith("```") else row
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} has a stray or unclosed quote ({error})") from None


def _sample(text: Text, delimiter: str, spaced: bool) -> list[list[str]]:
    return [row for _, row in itertools.islice(_records(text, delimiter, spaced), SAMPLE_ROWS)]


def _dialect(text: Text) -> tuple[str, bool]:
    """The delimiter that gives the most rows one width, and whether a space follows it."""

    def regularity(delimiter: str) -> int:
        widths = Counter(len(row) for row in _sample(text, delimiter, True) if len(row) > 1)
        return max(widths.values(), default=0)

    scores = {delimiter: regularity(delimiter) for delimiter in _DELIMITERS}
    # A comma does not win by a title line or two.
    delimiter = next(d for d in _DELIMITERS if scores[d] >= 0.8 * max(scores.values()))
    if not scores[delimiter]:
        rows = _sample(text, " ", True) or [[]]
        numbers = all(_PLAIN_NUMBER.fullmatch(cell) for cell in rows[-1] if cell)
        return (" ", True) if numbers and len(rows[-1]) > 1 else (",", False)
    rows = _sample(text, delimiter, False)
    cells = [cell for row in rows[len(rows) // 2 :] for cell in row[1:] if cell]
    return delimiter, bool(cells) and all(cell.startswith(" ") for cell in cells)


def _without_blank_rows(table: pa.Table) -> pa.Table:
    blank = None
    for cells in table.columns:
        empty = compute.or_(
            compute.utf8_is_space(cells),
            compute.invert(compute.binary_length(cells).cast(pa.bool_())),
        )
        blank = empty if blank is None else compute.and_(blank, empty)
        if not compute.any(blank).as_py():
            return table
    return table.filter(compute.invert(blank))


def _read_regular(
    text: Text, delimiter: str, names: list[str], first_line: int, literal: bool
) -> pa.Table | None:
    """At Arrow's speed, if every row has the header's width."""
    keys = [str(column) for column in range(len(names))]
    quotes = 0 if literal else text.data.count(b'"')
    if quotes % 2:  # Arrow would take the rest of the file for one cell.
        return None
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(text.data),
            arrow_csv.ReadOptions(
                skip_rows=first_line - 1,
                column_names=keys,
                encoding=text.encoding,
                block_size=2**22,
            ),
            arrow_csv.ParseOptions(
                delimiter=delimiter, quote_char=not literal and '"', newlines_in_values=quotes > 0
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return _without_blank_rows(table.rename_columns(names))


def _is_one_column(rows: list[list[str]]) -> bool:
    """With a stray delimiter here and there, as opposed to a table under some lines of titles."""
    wide = [len(row) > 1 for row in rows if row]
    return any(wide) and not wide[0] and 2 * sum(wide) < len(wide) and not all(wide[-2:])


def read_delimited(text: Text, read_again: Callable[[], Text]) -> Source:
    csv.field_size_limit(MAX_LINE_BYTES)
    delimiter, spaced = _dialect(text)
    sample = _sample(text, delimiter, spaced)
    names, start = find_header([row[:1] for row in sample] if _is_one_column(sample) else sample)

    def body(text: Text, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        records = itertools.islice(_records(text, delimiter, spaced, strict), start, None)
        return ((line, row) for line, row in records if not all(map(is_blank, row)))

    table, first = None, next(body(text), None)
    if first and not spaced:
        # Many programs write TSV with no quoting, and then a quote is a letter like any other.
        if delimiter == "\t" and _HALF_QUOTED.search(text.data):
            table = _read_regular(text, delimiter, names, first[0], literal=True)
        if table is None:
            table = _read_regular(text, delimiter, names, first[0], literal=False)
    if table is None:
        rows = []
        for line, row in body(text, strict=True):
            if not all(map(is_blank, row[len(names) :])):
                raise ValueError(
                    f"line {line} has {len(row)} cells, but the header has {len(names)}. "
                    f"Put quotes round cells that hold {delimiter!r}"
                )
            rows.append(row)
        table = table_of(names, rows, "")

    def place(row: int) -> str:
        return f"line {next(itertools.islice(body(read_again()), row, None))[0]}"

    return Source(text.name, table, place, text.notes, delimiter)


def _as_csv_cells(cells: pa.Array, delimiter: str) -> pa.Array:
    """Arrow's own writer quotes all text or none."""
    if not is_text(cells):
        return cells.cast(pa.string())
    cells = cells.cast(pa.string())
    offsets = np.frombuffer(cells.buffers()[1], np.int32)[cells.offset :][[0, len(cells)]]
    data = bytes(memoryview(cells.buffers()[2] or b"")[slice(*offsets)])
    if not any(mark.encode() in data for mark in ('"', "\n", "\r", delimiter)):
        return cells
    quoted = compute.binary_join_element_wise(
        '"', compute.replace_substring(cells, '"', '""'), '"', ""
    )
    return compute.if_else(
        compute.match_substring_regex(cells, f'["\n\r{delimiter}]'), quoted, cells
    )


def _lines(columns: list[pa.Array], delimiter: str) -> pa.Buffer:
    cells = [_as_csv_cells(column, delimiter) for column in columns]
    join = compute.binary_join_element_wise
    cells[-1] = join(cells[-1], "", "\n", null_handling="replace")
    lines = join(*cells, delimiter, null_handling="replace")
    return lines.buffers()[2][: np.frombuffer(lines.buffers()[1], np.int32)[len(lines)]]


def write_delimited(table: pa.Table, file: BinaryIO, delimiter: str) -> None:
    file.write(_lines([pa.array([name]) for name in table.column_names], delimiter))
    batches = [batch for batch in table.to_batches(_WRITE_ROWS) if len(batch)]
    with Team(None if len(batches) > 1 else 1) as team:
        while batches:
            turn, batches = batches[: 4 * team.size], batches[4 * team.size :]
            for lines in team.map(lambda batch: _lines(batch.columns, delimiter), turn):
                file.write(lines)
