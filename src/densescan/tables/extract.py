"""From a file's rows to what the engine takes, and which rows are left out."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from densescan.inputs.points import CellError
from densescan.runtime.arrays import Array, Int64s
from densescan.runtime.threads import Team
from densescan.tables.cells import Parsed, flags, parse_numbers, plain, tidy_text
from densescan.tables.columns import DEGREES, LATITUDE, angle_named
from densescan.tables.dates import parse_times
from densescan.tables.source import Reading, Source, is_text
from densescan.tables.where import rows_where

GROUP_SEPARATOR = "\x1f"
_WORTH_THREADS = 100_000


@dataclass(frozen=True)
class Choice:
    """Columns, by the names that the file gives them."""

    features: list[str]
    in_degrees: bool = False
    weight: str | None = None
    time: str | None = None
    by: list[str] | None = None
    where: str | None = None
    skip_invalid: bool = False

    @property
    def east_first(self) -> list[int]:
        """The features in GeoJSON's order."""
        north_first = self.in_degrees or angle_named(self.features[0]) == LATITUDE
        return [1, 0, 2][: len(self.features)] if north_first else [0, 1, 2][: len(self.features)]


@dataclass(frozen=True)
class Extract:
    source: Source
    choice: Choice
    rows: Int64s  # The file's rows that are used. The next four have one entry for each.
    X: Array
    weights: Array | None
    times: Any
    groups: Any
    positions: Array  # X for every row of the file, with NaN where unknown.
    skipped: dict[str, int]  # By reason.

    @contextlib.contextmanager
    def naming_cells(self) -> Iterator[None]:
        """Reword an error about a cell of X in terms of the file."""
        try:
            yield
        except CellError as error:
            place = self.source.place(int(self.rows[error.row]))
            name = self.choice.features[error.column]
            raise ValueError(
                f"{self.source.name}: {place}, column {name!r} {error.explanation}"
            ) from None


def _features(source: Source, choice: Choice, reading: Reading) -> tuple[Array, list[Parsed]]:
    if not choice.features:
        return np.empty((len(source.table), 0)), []
    whole = source.matrix is not None and choice.features == source.default_columns
    if whole and source.matrix is not None and np.isfinite(source.matrix).all():
        return source.matrix, []
    with Team(None if len(source.table) > _WORTH_THREADS else 1) as team:
        parsed = team.map(
            lambda name: parse_numbers(source, name, reading.decimal, choice.in_degrees),
            choice.features,
        )
    return np.column_stack([column.values for column in parsed]), parsed


def _groups(source: Source, names: list[str]) -> Any:
    parts = [tidy_text(plain(source.table[name])).cast(pa.large_string()) for name in names]
    return compute.binary_join_element_wise(*parts, pa.scalar(GROUP_SEPARATOR, pa.large_string()))


def _is_totals_row(source: Source, X: Array) -> bool:
    cells = (column[-1].as_py() for column in source.table.columns[:50] if is_text(plain(column)))
    if (
        len(X) < 3
        or not X.size
        or not any(
            re.fullmatch(r"(grand )?(totals?|sum|summe):?", str(cell).strip().lower())
            for cell in cells
        )
    ):
        return False
    return np.allclose(np.nansum(X[:-1], axis=0), X[-1], rtol=1e-4)


def extract(source: Source, choice: Choice, reading: Reading) -> Extract:
    n_rows = len(source.table)
    X, features = _features(source, choice, reading)
    pa.default_memory_pool().release_unused()
    blank, faults = np.zeros(n_rows, bool), []  # A fault is (rows, column or None, what is wrong).
    columns = [
        (name, parsed, "a number") for name, parsed in zip(choice.features, features, strict=False)
    ]
    weights = times = groups = None
    in_utc, wanted = False, np.ones(n_rows, bool)
    if choice.weight:
        weights = parse_numbers(source, choice.weight, reading.decimal)
        columns.append((choice.weight, weights, "a number"))
    if choice.time:
        times, in_utc = parse_times(source, choice.time, reading)
        columns.append((choice.time, times, "a date, a date and time, or a number"))
    if choice.by:
        groups = _groups(source, choice.by)
        blank |= flags(groups.is_null())
    for name, parsed, kind in columns:
        blank |= parsed.blank
        faults.append((parsed.bad, name, f"not {kind}"))
    if choice.in_degrees:
        for name, values, (angle, limit) in zip(choice.features, X.T, DEGREES.items(), strict=True):
            faults.append((np.abs(values) > limit, name, f"not a {angle} within ±{limit}"))
    flaws = source.flaws | ({n_rows - 1: "is a row of totals"} if _is_totals_row(source, X) else {})
    if choice.where:
        wanted, unreadable = rows_where(source, choice.where, reading)
        faults = [(rows & wanted, name, problem) for rows, name, problem in faults]
        faults += [
            (rows, name, "not a value that --where can compare")
            for name, rows in unreadable.items()
        ]

    invalid = np.zeros(n_rows, bool)
    invalid[[row for row in flaws if wanted[row]]] = True
    for rows, _, _ in faults:
        invalid |= rows
    if invalid.any() and not choice.skip_invalid:
        row = int(invalid.argmax())
        reasons = (
            f", column {name!r} is {str(source.table[name][row].as_py())[:60]!r}, {problem}"
            for rows, name, problem in faults
            if rows[row]
        )
        reason, others = f" {flaws[row]}" if row in flaws else next(reasons), int(invalid.sum()) - 1
        raise ValueError(
            f"{source.name}: {source.place(row)}{reason}. Fix it, or give --skip-invalid to skip "
            f"it{f' and {others:,} more' if others else ''}."
        )

    used = wanted & ~(blank | invalid)
    counts = {
        "blank": blank & wanted & ~invalid,
        "invalid": invalid,
        "not --where": ~wanted & ~invalid,
    }
    skipped = {reason: int(rows.sum()) for reason, rows in counts.items() if rows.any()}
    if not used.any():
        reasons_text = ", ".join(f"{count:,} {reason}" for reason, count in skipped.items())
        raise ValueError(f"{source.name} has no rows left to use: {reasons_text}.")
    rows = np.flatnonzero(used)
    pick = rows if skipped else slice(None)
    moments = None if times is None else times.values[pick]
    if in_utc and moments is not None:
        moments = pa.array(moments, pa.timestamp(np.datetime_data(moments.dtype)[0], "UTC"))
    return Extract(
        source,
        choice,
        rows,
        X[pick],
        None if weights is None else weights.values[pick],
        moments,
        None if groups is None else groups.filter(used),
        np.where(invalid[:, None], np.nan, X) if invalid.any() else X,
        skipped,
    )
