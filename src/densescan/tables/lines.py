"""Rows of JSON Lines or CSV, a line at a time, for input that never ends."""

import csv
import json
import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, TextIO

import pyarrow as pa

from densescan.tables.columns import find_column, find_columns, find_lat_lon
from densescan.tables.source import Source
from densescan.tables.text import MAX_LINE_BYTES

Row = tuple[list[float], Any, float]  # Features, time and weight.


def numbered_lines(file: TextIO) -> Iterator[tuple[int, str]]:
    """Those that are not blank. Of one past the limit, only the start is kept."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), ""), 1):
        rest = line
        while len(rest) == MAX_LINE_BYTES and not rest.endswith("\n"):
            rest = file.readline(MAX_LINE_BYTES)
        if line.strip():
            yield number, line


class RowParser:
    """`columns` has the options `columns`, `lat`, `lon`, `time` and `weight`."""

    def __init__(self, first_line: str, columns: dict[str, Any], on_earth: bool) -> None:
        self.columns, self._on_earth = columns, on_earth
        if "\0" in first_line or first_line.lstrip().startswith("["):
            raise ValueError(
                "Standard input must be CSV or JSON Lines (an object a line), in UTF-8."
            )
        self.has_header = not first_line.lstrip().startswith("{")
        self._delimiter = max(",;\t|", key=first_line.count) if self.has_header else ""
        if self.has_header:
            self._header = self._cells(first_line)
            self._name_columns(self._header)

    def _name_columns(self, names: list[str]) -> None:
        """The first row settles the names, and `columns` keeps them for the checkpoint."""
        source = Source(
            "standard input", pa.table([pa.array([], pa.float64())] * len(names), names)
        )
        given = self.columns
        if given.get("names") or given.get("lat"):
            wanted = given.get("names") or [given["lat"], given["lon"]]
            features = [find_column(source, name) for name in wanted]
        elif given.get("columns"):
            features = find_columns(source, given["columns"])
        elif self._on_earth:
            features = find_lat_lon(source, None)
        else:
            raise ValueError(f"Name the features with --columns. There are {source.listing()}.")
        sides = {
            side: find_column(source, given[side]) for side in ("time", "weight") if given.get(side)
        }
        self.columns = {"names": features} | sides

    def _cells(self, line: str) -> list[str]:
        return next(csv.reader([line], delimiter=self._delimiter, skipinitialspace=True))

    def record(self, line: str) -> dict[str, Any]:
        if len(line) >= MAX_LINE_BYTES:
            raise ValueError(f"it is over {MAX_LINE_BYTES // 10**6} MB long")
        try:
            record = self._cells(line) if self.has_header else json.loads(line)
        except (csv.Error, ValueError, RecursionError) as error:
            raise ValueError(f"it is not {'CSV' if self.has_header else 'JSON'}: {error}") from None
        if self.has_header:
            if len(record) < len(self._header) or any(record[len(self._header) :]):
                raise ValueError(f"it has {len(record)} cells, not {len(self._header)}")
            return dict(zip(self._header, record, strict=False))
        if not isinstance(record, dict):
            raise ValueError("it is not a JSON object")
        return record

    def _number(self, name: str, cell: Any) -> float:
        decimal_comma = isinstance(cell, str) and self._delimiter == ";"
        try:
            value = float(cell.replace(",", ".") if decimal_comma else cell)
        except (ValueError, TypeError, OverflowError):
            value = math.nan
        if not math.isfinite(value) or isinstance(cell, bool):
            raise ValueError(
                f"{name!r} is {'missing' if cell is None else repr(cell)[:60]}, not a number"
            )
        return value

    def _time(self, name: str, cell: Any, dated: bool) -> Any:
        if not dated:
            return self._number(name, cell)
        text = str(cell).strip().replace(" UTC", "Z")
        if text.replace(".", "").isdigit() and len(text) != len("YYYYMMDD"):
            raise ValueError(f"{name!r} is a number, so --max-age must be one, in the same unit")
        try:
            moment = datetime.fromisoformat(text)
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        except (ValueError, OverflowError):
            raise ValueError(f"{name!r} is {repr(cell)[:60]}, not an ISO 8601 time") from None

    def row(self, line: str, dated: bool, width: int | None) -> Row:
        """`width` is that of the earlier rows."""
        record = self.record(line)
        if "names" not in self.columns:
            self._name_columns(list(record))
        features, time, weight = [], self.columns.get("time"), self.columns.get("weight")
        for name in self.columns["names"]:
            cell = record.get(name)
            features += [
                self._number(name, each) for each in (cell if isinstance(cell, list) else [cell])
            ]
        if width not in (None, len(features)):
            raise ValueError(f"it has {len(features)} features, but the stream has {width}")
        amount = self._number(weight, record.get(weight)) if weight else 1.0
        if amount < 0:
            raise ValueError(f"{weight!r} is negative")
        return features, time and self._time(time, record.get(time), dated), amount
