"""Finds the delimiter, comments and header of delimited text, from its first lines."""

import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

from densescan.inputs.axis_names import LATITUDE, LONGITUDE, angle_named
from densescan.tables.layout import grid
from densescan.tables.layout.grid import (
    SAMPLE_ROWS,
    Header,
    count_named,
    is_blank,
    is_number,
    is_word,
)
from densescan.tables.layout.records import COMMENT, Layout, is_plain
from densescan.tables.source import Reading
from densescan.tables.text import MAX_LINE, TOO_LONG, Line

_DELIMITERS = "\t;|, "  # Ties go to the earlier: the later are likelier to be part of a cell.
_LEAST_ROWS, _LONG_LINE = 40, 1000  # Fewer lines are sampled if they are long.


class _Merit(NamedTuple):
    """How well a delimiter explains the rows, by the strongest sign first."""

    named: tuple[int, bool]
    splits: bool
    only_numbers: bool
    mostly_regular: bool
    has_header: bool
    regular: float
    usual: bool
    share_of_numbers: float


def _asked_for(row: list[str], reading: Reading) -> int:
    """Latitude and longitude count within longer names, such as "Latitude (deg)"."""
    may_name = LATITUDE in reading.names and not any(map(is_number, row))
    angles = {angle_named(cell[:100]) for cell in row[:200] if may_name}
    words = [cell for cell in row if not cell.strip().isdecimal()]  # 3 of 3,5 is no name.
    return max(count_named(words, reading), 2 * (angles >= {LATITUDE, LONGITUDE}))


def _merit(layout: Layout, rows: list[list[str]], comments: list[Line], reading: Reading) -> _Merit:
    titles = list(itertools.takewhile(lambda row: not any(map(is_number, row)), rows))
    body, delimiter = rows[min(len(titles), len(rows) // 2) :], layout.delimiter
    width = grid.usual_width(body)
    cells = [cell for row in body[-20:] for cell in row[:200] if not is_blank(cell)]
    numbers = list(filter(is_number, cells))
    share = len("".join(numbers)) / max(len("".join(cells)), 1)
    regular = sum(len(row) == width and any(map(is_number, row)) for row in body) / max(
        len(body), 1
    )
    commented = (layout.split(COMMENT.sub("", line, count=1)) for _, line in comments)
    names = [[], *rows, *(row for row in commented if len(row) == width)]
    can_fit = width > 1 or share == 1  # A column of text with commas is refused, not guessed at.
    named = max(
        (count := _asked_for(row, reading), count > 0 and len(row) == width and can_fit)
        for row in names
        if delimiter != " " or len(row) in (0, width)  # Or they are words of longer names.
    )
    splits = width > 1 and (
        delimiter != " " or (regular >= 0.6 and len(numbers) * width > len(cells))
    )
    has_header = any(len(row) == width and not re.search(r"\d", "".join(row)) for row in titles)
    usual = delimiter in ("\t;|" if splits else ",")
    return _Merit(
        named, splits, share == 1, regular >= 0.9, has_header and share > 0, regular, usual, share
    )


def _commented_names(layout: Layout, comment: str, reading: Reading) -> list[str] | None:
    """The names in a comment such as NumPy writes, if they are asked for or fit the rows."""
    in_name = layout.delimiter != " " and re.match(r"#( of |[,;|\t])|% \w+ \w", comment)
    bare = (comment if in_name else COMMENT.sub("", comment, count=1)).strip()
    own = [name.strip() for name in layout.split(bare)]
    splits = own, re.split(r"[\s,;]+", bare), layout.split(comment)
    names = max(splits, key=lambda names: count_named(names, reading))
    are_plain = all(map(is_word, names[1:] or names)) and not re.search(r"[:=]|\.$", bare)
    fit = are_plain and len(names) == len(layout.header.names)
    return names if fit or count_named(names, reading) else None


def find_layout(lines: Iterable[Line], reading: Reading) -> Layout:
    """Lines that look like comments are set aside, unless all the numbers are on such lines."""
    head: dict[int, str] = {}
    comments, n_plain = list[Line](), 0
    for number, line in lines:
        if len(line) == MAX_LINE:
            raise ValueError(f"line {number} {TOO_LONG}")
        if is_plain(line) or 0 < len(head) < SAMPLE_ROWS:
            head[number] = line
        elif not head and re.search(r"\w", line):
            comments = [*comments[-20:], (number, line)]
        n_plain += is_plain(line)
        if n_plain == SAMPLE_ROWS or (n_plain > _LEAST_ROWS and len(line) > _LONG_LINE):
            break
    stated = re.fullmatch(r'(?i)"?sep=(.)\W*', next(iter(head.values()), ""))
    options = []
    for delimiter in reading.delimiter or (stated[1] if stated else _DELIMITERS):
        layout = Layout(delimiter, Header([], 0, [], []), min(head) if stated else 0)
        every = [r for r in layout.records(head.items()) if not head[r.line].startswith("# ")]
        records = [record for record in every if is_plain(head[record.line])]
        records = records if any(any(map(is_number, r.cells)) for r in records) else every
        merit = _merit(layout, [record.cells for record in records], comments, reading)
        options.append((merit, layout, records))
    best, layout, records = max(options, key=lambda option: option[0])
    tied = {each.delimiter for merit, each, _ in options if merit[:5] == best[:5]}
    if best.splits and best.only_numbers and tied == {",", " "}:  # As in 512,123 541,456.
        raise ValueError("commas and spaces both part its rows. Give --delimiter comma or space")
    texts, mark = [head[record.line] for record in records], re.escape(layout.delimiter)
    unquoted = re.sub('"[^"]*"', "q", "".join(texts[len(texts) // 2 :]))
    gaps = set(re.findall(rf"{mark}([^{mark}\r\n])", unquoted))
    layout.spaced = layout.delimiter == " " or gaps == {" "}
    layout.header = header = grid.find_header([record.cells for record in records], reading)
    layout.last_title = records[header.start - 1].line if header.start else layout.last_title
    comments = [
        c
        for c in comments
        if layout.is_comment(c[1]) or count_named(layout.split(c[1]), reading) > 1
    ]
    if comments and reading.header is not False and not count_named(header.names, reading):
        names = _commented_names(layout, comments[-1][1], reading)
        if names and (header.absent or (count_named(names, reading) and not header.numeric)):
            layout.header = Header(names, 0, header.numeric, [])
            layout.last_title = max(comments[-1][0], layout.last_title if header.absent else 0)
    if header.start < len(records):
        cells, text = records[header.start].cells, texts[header.start]
        numbered = layout.delimiter in " \t" and re.match(r'"\d+"', text) and not header.absent
        if numbered and len(cells) == len(layout.header.names) + 1:  # R leaves out this name.
            layout.header.names.insert(0, "")
        in_quotes = [f'"{cell}"' in text for cell in cells]
        for name, cell, quoted in zip(layout.header.names, cells, in_quotes, strict=False):
            if all(in_quotes) or (quoted and layout.delimiter not in cell):
                layout.quoted += (name,)
    return layout
