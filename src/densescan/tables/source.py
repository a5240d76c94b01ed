"""A file's rows, the user's answers about them, and a table on its way out."""

import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from densescan.runtime.arrays import Array

_SHOWN = 60  # Letters of a cell.
_INFINITIES = (math.inf, -math.inf)


@dataclass(frozen=True)
class Reading:
    """The user's answers to what a file may leave open."""

    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    time_unit: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    names: Collection[str] = ()  # Of the columns that are asked for, folded. They mark the header.
    # For input that comes in parts, what the earlier parts have shown. None for a whole file.
    seen: dict[str, str] | None = None

    @property
    def in_parts(self) -> bool:
        return self.seen is not None

    def settled(self, question: str, answer: str | None = None) -> str | None:
        """The answer that an earlier part gave, or else this one, which later parts will get."""
        if self.seen is None:
            return answer
        return self.seen.setdefault(question, answer) if answer else self.seen.get(question)


@dataclass(frozen=True)
class Source:
    name: str
    cells: pa.Table | None  # None where `matrix` has them.
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    notes: list[str] = field(default_factory=list)  # What was assumed, for the user to see.
    delimiter: str | None = None  # Of a text file, whose cells are all still text.
    quoted: Collection[str] = ()  # Its columns that have quotes whether they need them or not.
    headless: bool = False  # It is a text file with no row of names.
    default_columns: list[str] | None = None
    lat_lon: list[str] | None = None  # Where the format itself says which they are.
    flaws: dict[int, str] = field(default_factory=dict)  # Rows that have no usable position.
    matrix: Array | None = None  # A .npy file's own array, which needs no reassembling.
    objects: Callable[[], Iterable[str]] | None = None  # The rows of a JSON file, as JSON.
    collection: dict[str, Any] | None = None  # A GeoJSON document, as it was.
    cloud: Any = None  # A laspy point cloud.

    @functools.cached_property
    def table(self) -> pa.Table:
        """A matrix is copied into columns only if something asks for them."""
        if self.matrix is None:
            return self.cells
        return pa.table(list(np.asfortranarray(self.matrix).T), self.names)

    @functools.cached_property
    def names(self) -> list[str]:
        if self.matrix is None:
            return self.table.column_names
        return list(map(str, range(self.matrix.shape[1])))

    @property
    def n_rows(self) -> int:
        return len(self.table if self.matrix is None else self.matrix)

    def listing(self) -> str:
        names = self.names
        return ", ".join(map(repr, names[:25])) + (", ..." if len(names) > 25 else "")

    def cell(self, row: int, name: str) -> str:
        """For a message."""
        value = self.table[name][row].as_py()
        if isinstance(value, list) and len(str(value)) > _SHOWN:
            odd = [each for each in value if each is None or each in _INFINITIES or each != each]
            detail = f" that holds {'null' if odd[0] is None else odd[0]}" if odd else ""
            return f"column {name!r} is a list of {len(value)}{detail}"
        return f"column {name!r} is {'null' if value is None else repr(str(value)[:_SHOWN])}"

    def doubt(self, row: int, name: str, problem: str) -> ValueError:
        return ValueError(f"{self.name}: {self.place(row)}, {self.cell(row, name)}, {problem}.")


class Output(NamedTuple):
    """With a `source`, the table is its `kept` rows, or else all of them with two more columns."""

    table: pa.Table
    source: Source | None = None
    features: Collection[str] = ()
    positions: Any = None  # The features of every row, east first, with NaN where unknown.
    kept: Array | None = None  # A flag for each of the source's rows.


def unused_names(taken: Iterable[str], *wanted: str) -> list[str]:
    """The wanted names, numbered from 2 where one is taken."""
    used, names = {name.strip().casefold() for name in taken}, []
    for name in wanted:
        choices = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        names.append(next(choice for choice in choices if choice.casefold() not in used))
        used.add(names[-1].casefold())
    return names
