"""JSON Lines or delimited text, some rows at a time, for input that never ends."""

import gzip
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from densescan.tables.columns import names_lat_lon
from densescan.tables.extract import Choice
from densescan.tables.formats.json_files import json_rows
from densescan.tables.layout.dialects import find_layout
from densescan.tables.layout.grid import SAMPLE_ROWS, is_number
from densescan.tables.layout.records import is_plain
from densescan.tables.source import Reading, Source
from densescan.tables.text import Line, find_encoding, numbered_lines

_NAME = "standard input"
_MOST_QUOTED_LINES = 1000  # A stream has no end at which to miss the closing quote.
_MOST_OTHER_OBJECTS = 20  # Such as greetings, before the first row.
_NOT_ASCII = bytes(range(128, 256))
Chooser = Callable[[Source], Choice]


class Feed(NamedTuple):
    choice: Choice
    records: Iterator[Any]  # One for each row, starting with the number of its line.
    source: Callable[[list[Any]], Source]
    notes: list[str]


def _json_feed(lines: Iterator[Line], choose: Chooser) -> Feed:
    """The first object that has the columns settles them."""
    head, records = [], (line for line in lines if line[1].strip())
    for line in records:
        head.append(line)
        first = json_rows(_NAME, [line])
        try:
            choice = choose(first)
            break
        except ValueError as error:
            failure = ValueError(f"Line {line[0]} {first.flaws[0]}.") if first.flaws else error
            if len(head) == _MOST_OTHER_OBJECTS or names_lat_lon(first, None):
                raise failure from None
    else:
        raise failure
    names = [*choice.measures, *choice.time]
    return Feed(
        choice, itertools.chain(head, records), lambda rows: json_rows(_NAME, rows, names), []
    )


def _delimited_feed(lines: Iterator[Line], reading: Reading, choose: Chooser) -> Feed | None:
    """Waits for the first row that has numbers in the chosen columns, and for no more."""
    head, n_plain = [], 0
    for line in itertools.chain(lines, [None]):
        if line:
            head.append(line)
            n_plain += is_plain(line[1])
            if not n_plain or not (is_plain(line[1]) or len(head) < SAMPLE_ROWS):
                continue
        if not n_plain:
            break
        try:
            layout, last_chance = find_layout(head, reading), not line or n_plain >= SAMPLE_ROWS
        except ValueError as error:
            raise ValueError(f"Cannot read {_NAME}: {error}.") from None
        header, rows = layout.header, list(layout.records(head))
        if not (last_chance or (rows and header.numeric and not header.needs_next_row)):
            continue
        source = layout.source(_NAME, rows)
        try:
            choice = choose(source)
        except ValueError:  # What looks like a table may yet be titles, but hardly this.
            may_be_titles = (header.absent or reading.header) and n_plain < 5
            if last_chance or (len(header.numeric) > 1 and not may_be_titles):
                raise
            continue
        cells = (source.table[name][-1].as_py() for name in choice.features)
        if last_chance or (len(rows) - 1 not in source.flaws and all(map(is_number, cells))):
            records = layout.records(itertools.chain(head, lines), _MOST_QUOTED_LINES)
            return Feed(choice, records, lambda rows: layout.source(_NAME, rows), header.notes)  # noqa: B023
    return None


def open_feed(file: Any, reading: Reading, choose: Chooser) -> Feed | None:
    """None if there is nothing to read. `file` is a buffered binary one."""
    file = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    start = file.peek(2**16).rstrip(_NOT_ASCII)  # It may end within a letter.
    encoding, notes = find_encoding(start, reading.encoding)
    lines: Iterator[Line] = numbered_lines(file, encoding, "replace")
    if (first := next((line for line in lines if line[1].strip()), None)) is None:
        return None
    if re.match(r"\s*\[\s*($|[{[])", first[1]):
        raise ValueError("Standard input is a JSON array. Give JSON Lines, an object to a line.")
    lines = itertools.chain([first], lines)
    is_json = first[1].lstrip().startswith("{")
    feed = _json_feed(lines, choose) if is_json else _delimited_feed(lines, reading, choose)
    return feed and feed._replace(notes=notes + feed.notes)
