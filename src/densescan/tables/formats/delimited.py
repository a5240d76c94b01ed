"""CSV and its relatives, as whole files. Every cell stays the text that it is."""

import io
import itertools
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from densescan.runtime.threads import ThreadPool
from densescan.tables.formats.json_files import as_flat, rows_at_once
from densescan.tables.layout.dialects import find_layout
from densescan.tables.layout.records import Layout
from densescan.tables.parsing.cells import SAMPLE, holds, is_text, matching, text_bytes
from densescan.tables.parsing.numbers import DOUBTFUL
from densescan.tables.source import Output, Reading, Source
from densescan.tables.text import File, find_encoding, numbered_lines

_HALF_QUOTED = re.compile(rb'"(?<![^\t\n]")([^\t\r\n]*[^"\t\r\n])?[\t\r\n]')
_FORMULA = r"(?s)\s*[-+=@].+"
_SIGNED_NUMBER = r"\s*[-+][\d.,' ]+(?:[eE][-+]?\d+)?"
_WRITE_ROWS = 2**16


def _quotes_end_cells(data: bytes, delimiter: str) -> bool:
    """Whether the quotes pair up, and no text follows a pair, as it does in `"Big" Al`."""
    letters = np.frombuffer(data, np.uint8)[: data.rfind(b'"') + 2]
    quotes = np.flatnonzero(letters == ord('"'))
    following = letters.take(quotes[1::2] + 1, mode="clip")
    return len(quotes) % 2 == 0 and bool(
        np.isin(following, list(f'"\r\n{delimiter}'.encode())).all()
    )


def _read_regular(data: bytes, encoding: str, layout: Layout, first_line: int) -> pa.Table | None:
    """At Arrow's speed, if every row is one line of the header's width. Arrow lets a stray quote
    swallow rows and knows no comments, so any sign of those leaves the file to `Layout`."""
    names, delimiter = layout.header.names, layout.delimiter
    keys, bare = list(map(str, range(len(names)))), delimiter == "\t" and _HALF_QUOTED.search(data)
    quotes = not bare and b'"' in data
    if (quotes and not _quotes_end_cells(data, delimiter)) or (layout.spaced and delimiter != " "):
        return None
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                skip_rows=first_line - 1, column_names=keys, encoding=encoding, block_size=2**22
            ),
            arrow_csv.ParseOptions(
                delimiter=delimiter, quote_char=not bare and '"', newlines_in_values=quotes
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        ).rename_columns(names)
    except pa.ArrowInvalid:
        return None
    if (quotes and any(holds(cells, "\r\n") for cells in table.columns)) or (
        holds(table[0], "#/%`") and matching(table[0], r"\s*[#/%`].*").any()
    ):
        return None
    blank = None
    for cells in table.columns:
        empty = compute.or_(compute.utf8_is_space(cells), compute.equal(cells, ""))
        blank = empty if blank is None else compute.and_(blank, empty)
        if delimiter == " " and compute.any(empty).as_py():  # Spaces align the columns.
            return None
        if delimiter != " " and not compute.any(blank).as_py():
            return table
    return table.filter(compute.invert(blank))


def read_delimited(file: File, reading: Reading) -> Source:
    encoding, notes = find_encoding(data := file.read(), reading.encoding)
    layout = find_layout(numbered_lines(io.BytesIO(data), encoding), reading)
    if not layout.header.names:
        raise ValueError("it has no rows")
    records = layout.records(numbered_lines(io.BytesIO(data), encoding))
    first = list(itertools.islice(records, 1))
    table = _read_regular(data, encoding, layout, first[0].line) if first else None
    source = layout.source(file.name, first + (list(records) if table is None else []))
    for row, flaw in source.flaws.items():
        raise ValueError(f"{source.place(row)} {flaw}")

    def place(row: int) -> str:
        again = layout.records(numbered_lines(io.BytesIO(file.read()), encoding))
        return f"line {next(itertools.islice(again, row, None)).line}"

    source = source if table is None else replace(source, cells=table, place=place)
    is_cloud = layout.header.absent and re.search(r"\.(xyz|pts)(\.gz)?$", file.name.lower())
    axes = layout.header.names[:3] if is_cloud else None
    notes = notes + layout.header.notes + layout.notes
    return replace(source, notes=notes, default_columns=axes, headless=bool(layout.header.absent))


def _inert(cells: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if not (is_text(cells) and holds(cells, "-+=@")):
        return cells
    formula = matching(cells, _FORMULA) & ~matching(cells, _SIGNED_NUMBER)
    return compute.if_else(formula, compute.utf8_replace_slice(cells, 0, 0, "'"), cells)


def _lines(
    columns: list[pa.Array], delimiter: str, escape: bool, in_quotes: Collection[int] = ()
) -> pa.Buffer:
    """Arrow's own writer quotes all text or none."""
    join, texts = compute.binary_join_element_wise, []
    for at, column in enumerate(columns):
        cells = (_inert(column) if escape else column).cast(pa.string())
        if at in in_quotes or holds(cells, f'"\n\r{delimiter}'):
            quoted = join('"', compute.replace_substring(cells, '"', '""'), '"', "")
            needy = compute.match_substring_regex(cells, f'["\n\r{delimiter}]')
            cells = quoted if at in in_quotes else compute.if_else(needy, quoted, cells)
        texts.append(cells)
    if len(texts) == 1:  # An empty line would be no row at all.
        texts[0] = compute.if_else(compute.equal(texts[0].fill_null(""), ""), '""', texts[0])
    texts[-1] = join(texts[-1], "", "\n", null_handling="replace")
    return text_bytes(join(*texts, delimiter, null_handling="replace"))


def write_delimited(output: Output, file: BinaryIO, delimiter: str) -> None:
    """Cells that came from delimited text go back as they were. Other text is escaped."""
    names, escape = output.table.column_names, not (output.source and output.source.delimiter)
    table, source = output.table, output.source
    if not (source and source.headless and output.kept is not None):
        file.write(_lines([pa.array([name]) for name in names], delimiter, escape))
    # Between commas, a bare 1.234 would be read as having decimals, whatever it had meant.
    in_quotes = set()
    if delimiter == "," and source and source.delimiter == ";":
        texts = source.table[:SAMPLE].columns
        if any(holds(cells, ",") for cells in texts):
            own = table.columns[: len(source.names)]
            pointed = ((at, cells) for at, cells in enumerate(own) if holds(cells, "."))
            in_quotes = {at for at, cells in pointed if matching(cells, DOUBTFUL).any()}

    def lines(batch: pa.RecordBatch) -> Any:
        return _lines(list(map(as_flat, batch.columns)), delimiter, escape, in_quotes)

    batches = [batch for batch in table.to_batches(rows_at_once(table, _WRITE_ROWS)) if len(batch)]
    with ThreadPool(pa.cpu_count() if len(batches) > 1 else 1) as pool:
        while batches:
            turn, batches = batches[: 4 * pool.size], batches[4 * pool.size :]
            file.writelines(pool.map(lines, turn))
