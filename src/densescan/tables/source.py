"""A file's rows, and what is needed to name a place in it or to write it back."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from densescan.runtime.arrays import Array


@dataclass(frozen=True)
class Reading:
    """The user's answers to what a file may leave open."""

    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None


@dataclass(frozen=True)
class Source:
    name: str
    table: pa.Table
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    notes: list[str] = field(default_factory=list)  # What was assumed, for the user to see.
    delimiter: str | None = None  # Of a text file, whose cells are all still text.
    default_columns: list[str] | None = None
    lat_lon: list[str] | None = None  # Where the format itself says which they are.
    flaws: dict[int, str] = field(default_factory=dict)  # Rows that have no usable position.
    matrix: Array | None = None  # A .npy file's own array, which needs no reassembling.
    objects: Callable[[], Iterable[str]] | None = None  # The rows of a JSON file, as JSON.
    collection: dict[str, Any] | None = None  # A GeoJSON document, as it was.
    cloud: Any = None  # A laspy point cloud.

    def listing(self) -> str:
        names = self.table.column_names
        return ", ".join(map(repr, names[:25])) + (", ..." if len(names) > 25 else "")


def unused_names(taken: Iterable[str], *wanted: str) -> list[str]:
    """The wanted names, numbered from 2 where one is taken."""
    used, names = {name.strip().casefold() for name in taken}, []
    for name in wanted:
        choices = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        names.append(next(choice for choice in choices if choice.casefold() not in used))
        used.add(names[-1].casefold())
    return names


def is_text(cells: Any) -> bool:
    return cells.type in (pa.string(), pa.large_string(), pa.string_view())
