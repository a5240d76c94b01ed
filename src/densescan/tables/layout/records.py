"""Splits lines of delimited text into rows, for files and streams alike."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa

from densescan.tables.layout.grid import Header, cells_at, is_blank, is_number, is_word
from densescan.tables.source import Source
from densescan.tables.text import MAX_LINE, TOO_LONG, Line

COMMENT = re.compile(r"\s*(?:(?!#N/A|#[A-Z/0]+[!?])#+|//|%|```)")  # Not a spreadsheet's errors.


def is_plain(line: str) -> bool:
    """Neither blank nor like a comment. No comment has a cell that goes on to the next line."""
    return bool(
        line.strip()
        and (not COMMENT.match(line) or (line.count('"') % 2 and re.search(r'[,;|\t]"', line)))
    )


class Record(NamedTuple):
    line: int
    cells: list[str]
    flaw: str | None = None


@dataclass
class Layout:
    delimiter: str
    header: Header
    last_title: int = 0  # The line on which the last row above the data starts.
    spaced: bool = True  # Spaces follow each delimiter.
    quoted: tuple[str, ...] = ()
    names_fit: bool = False  # Some row has shown that the names are those of its cells.
    notes: list[str] = field(default_factory=list)  # For the user; its sources share the list.
    has_hidden_rows: bool = False  # Some comment could have been a row.

    def split(self, line: str, more: Iterable[str] = (), strict: bool = False) -> list[str]:
        aligned = self.delimiter == " "
        if '"' not in line and (aligned or not self.spaced):
            return line.split() if aligned else line.rstrip("\r\n").split(self.delimiter)
        lines = itertools.chain([f"{line.strip()}\n" if aligned else line], more)
        rules = {"delimiter": self.delimiter, "skipinitialspace": self.spaced, "strict": strict}
        return next(csv.reader(lines, **rules))  # type: ignore[arg-type]

    def is_comment(self, line: str) -> bool:
        """As opposed to a row whose first cell is text such as #ff0000."""
        cells, width, numeric = self.split(line), len(self.header.names), self.header.numeric
        if len(cells) > width or (self.delimiter == " " and cells[0] == "#"):
            return width > 0
        if not any(map(is_number, values := cells_at(cells, numeric))):
            return len(cells) < width or any(map(is_word, values))
        remark = line.startswith("# ") and (len(cells) < width or width < 3)
        remark = remark or is_number(cells[0].lstrip("#%/ "))
        return len(cells) <= numeric[-1] or (0 in numeric and remark)

    def _hides_row(self, comment: str) -> bool:
        cells = self.split(comment)
        return len(cells) == len(self.header.names) and is_number(cells[0].lstrip("#%/ "))

    def _split_half_quoted(self, line: str) -> list[str]:
        """Quotes round only the start of a cell are part of its text."""
        mark, gap = re.escape(self.delimiter), " *" if self.spaced else ""
        cells = re.findall(rf'(?:^|{mark}){gap}((?:"[^"]*")*[^{mark}]*)', line.strip(" \r\n"))
        quoted = (re.fullmatch(r'"((?:[^"]|"")*)"\s*', cell) for cell in cells)
        return [
            whole[1].replace('""', '"') if whole else cell
            for whole, cell in zip(quoted, cells, strict=True)
        ]

    def _with_quotes(self, line: str, more: Iterator[Line], taken: list[Line]) -> list[str] | None:
        """None if a quote is astray. The further lines that were read are added to `taken`."""

        def further() -> Iterator[str]:
            for each in more:
                taken.append(each)
                yield each[1]

        try:
            cells = self.split(line, further(), strict=True)
        except csv.Error:
            closed = not taken and line.count('"') % 2 == 0  # As in "Big" Al.
            return self._split_half_quoted(line) if closed and self.delimiter != "\t" else None
        # Two stray quotes can pair up, and would then swallow the numbers of their first line.
        if taken and len(bare := line.split(self.delimiter)) == len(self.header.names):
            opening = next((at for at, cell in enumerate(cells) if re.search("[\r\n]", cell)), 0)
            swallowed = cells_at(bare, [at for at in self.header.numeric if at > opening])
            return None if swallowed and all(map(is_number, swallowed)) else cells
        return cells

    def records(self, lines: Iterable[Line], most: int | None = None) -> Iterator[Record]:
        """The rows of data. A quoted cell may hold `most` line breaks."""
        csv.field_size_limit(MAX_LINE)
        rest = itertools.dropwhile(lambda line: line[0] < self.last_title, lines)
        again: list[Line] = []

        def unread() -> Iterator[Line]:
            return iter(lambda: again.pop() if again else next(rest, None), None)

        for number, line in unread():
            is_title, taken = number <= self.last_title, list[Line]()
            if len(line) == MAX_LINE:
                yield Record(number, [], TOO_LONG)
            elif is_title or is_plain(line) or (line.strip() and not self.is_comment(line)):
                more = itertools.islice(unread(), most) if '"' in line else None
                cells = self._with_quotes(line, more, taken) if more else self.split(line)
                if cells is None:
                    again += taken[::-1]
                    # Much TSV has no quoting, and then a quote is a letter like any other.
                    cells = line.rstrip("\r\n").split("\t") if self.delimiter == "\t" else []
                    if not is_title and len(cells) < len(self.header.names):
                        limit = f", still open after {most:,} lines" if len(taken) == most else ""
                        yield Record(number, [], f"has a stray or unclosed quote{limit}")
                        continue
                if not is_title and "".join(cells).strip():
                    yield Record(number, cells)
            elif line.strip() and not self.has_hidden_rows and self._hides_row(line):
                self.has_hidden_rows = True
                self.notes.append(f"Line {number} and any like it were taken as comments.")

    def source(self, name: str, records: list[Record]) -> Source:
        """Short rows are padded, unless nothing shows which of their cells are missing."""
        width, flaws, rows = len(self.header.names), {}, [record.cells for record in records]
        named = next((at for at in range(width, 0, -1) if self.header.names[at - 1].strip()), width)
        self.names_fit |= any(len(cells) >= named or any(map(is_word, cells)) for cells in rows)
        least = 1 if self.names_fit and self.delimiter != " " else width
        for row, cells in enumerate(rows):
            if len(cells) < least or not all(map(is_blank, cells[width:])):
                misfit = f"has {len(cells)} cells, but the table has {width} columns"
                quotes = f"Put quotes round cells that hold {self.delimiter!r}, or check"
                advice = f"{quotes if len(cells) > width else 'Check'} the --delimiter"
                flaws[row] = records[row].flaw or f"{misfit}. {advice}"
        columns = itertools.zip_longest(range(width), *rows, fillvalue="")
        texts = [pa.array(cells[1:], pa.string()) for cells in itertools.islice(columns, width)]
        table, lines = pa.table(texts, self.header.names), [record.line for record in records]
        source = Source(name, table, lambda row: f"line {lines[row]}", self.notes, flaws=flaws)
        return replace(source, delimiter=self.delimiter, quoted=self.quoted)
