"""From a file's rows to what the engine takes, and which rows are left out."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from densescan.inputs.axis_names import LATITUDE, angle_named
from densescan.inputs.blocks import all_finite
from densescan.inputs.points import CellError
from densescan.runtime.arrays import Array, Int64s
from densescan.runtime.threads import ThreadPool
from densescan.tables.columns import DEGREES, hemisphere_columns
from densescan.tables.formats.json_files import as_flat
from densescan.tables.parsing.cells import (
    MISSING,
    SAMPLE,
    Parsed,
    flags,
    holds,
    is_text,
    losslessly_typed,
    matching,
    plain,
    tidy_text,
)
from densescan.tables.parsing.dates import parse_times
from densescan.tables.parsing.lists import holds_lists, parse_lists
from densescan.tables.parsing.numbers import judged, parse_numbers
from densescan.tables.source import Reading, Source
from densescan.tables.where import rows_where

_WORTH_THREADS = 100_000


@dataclass(frozen=True)
class Choice:
    """Columns, by the names that the file gives them."""

    features: list[str]
    in_degrees: bool = False
    weight: str | None = None
    time: Sequence[str] = ()  # One column, or a date and a time of day.
    dated: bool = False  # Spans of time have units, so numbers are times since 1970.
    by: Sequence[str] = ()
    where: str | None = None
    skip_invalid: bool = False
    # Of the lists in a column, where parts that are read apart must agree.
    lengths: dict[str, int] = field(default_factory=dict)

    @property
    def measures(self) -> list[str]:
        return [*self.features, self.weight] if self.weight else self.features


@dataclass(frozen=True)
class Extract:
    source: Source
    choice: Choice
    reading: Reading
    axes: list[str]  # The names of X's columns. A column of lists gives several.
    rows: Int64s  # The file's rows that are used. The next four have one entry for each.
    X: Array
    weights: Array | None
    times: Any
    groups: pa.Table | None
    positions: Array  # X for every row of the file. With up to 3 axes, it is NaN where unknown.
    skipped: dict[str, int]  # By reason.
    fault: Callable[[int], str | None]  # What is wrong with a row of the file, unless it is blank.

    @property
    def east_first(self) -> list[int]:
        """The axes in GeoJSON's order."""
        north_first = self.choice.in_degrees or angle_named("".join(self.axes[:1])) == LATITUDE
        order = list(range(len(self.axes)))
        return order[1::-1] + order[2:] if north_first else order

    @contextlib.contextmanager
    def naming_cells(self) -> Iterator[None]:
        """Reword an error about a cell of X in terms of the file."""
        try:
            yield
        except CellError as error:
            place, name = self.source.place(int(self.rows[error.row])), self.axes[error.column]
            raise ValueError(
                f"{self.source.name}: {place}, column {name!r} {error.explanation}"
            ) from None


def parse_measure(source: Source, name: str, choice: Choice, reading: Reading) -> Parsed:
    is_feature = name in choice.features
    if is_feature and not choice.in_degrees and holds_lists(source.table[name]):
        return parse_lists(source.table[name], choice.lengths.get(name))
    return parse_numbers(source, name, reading, choice.measures, choice.in_degrees and is_feature)


def _features(source: Source, choice: Choice, reading: Reading) -> tuple[Array, dict[str, Parsed]]:
    if not choice.features:
        return np.empty((source.n_rows, 0)), {}
    whole = choice.features == source.default_columns
    if whole and source.matrix is not None:
        if all_finite(source.matrix):
            return source.matrix, {}
        columns = zip(choice.features, source.matrix.T, strict=True)
        return source.matrix, {name: judged(values) for name, values in columns}
    if (
        reading.in_parts
        and source.delimiter == ","
        and not source.quoted
        and reading.decimal != ","
    ):
        with contextlib.suppress(pa.ArrowInvalid):  # Few rows, so one call serves all columns best.
            parts = [part for name in choice.features for part in source.table[name].chunks]
            values = np.asarray(pa.concat_arrays(parts).cast(pa.float64()))
            if np.isfinite(values).all():
                return values.reshape(len(choice.features), -1).T.copy(), {}
    with ThreadPool(pa.cpu_count() if source.n_rows > _WORTH_THREADS else 1) as pool:
        parsed = pool.map(
            lambda name: parse_measure(source, name, choice, reading), choice.features
        )
    arrays = [column.values for column in parsed]
    X = arrays[0] if len(arrays) == 1 and arrays[0].ndim == 2 else np.column_stack(arrays)
    return X, dict(zip(choice.features, parsed, strict=True))


def _keys(cells: Any) -> Any:
    """Text that spells numbers is those numbers, so that 7 here is 7.0 in another file."""
    if not is_text(plain(cells)):
        return plain(cells)
    texts = tidy_text(cells)
    numeric = matching(texts[:SAMPLE].drop_null(), rf"[-+\d.e]+|{MISSING}").all()
    numbers = losslessly_typed(
        tidy_text(cells, MISSING) if numeric and holds(texts, "Nn") else texts
    )
    return texts if is_text(numbers) else numbers


def _is_totals_row(source: Source, X: Array) -> bool:
    if source.matrix is not None:
        return False
    cells = (column[-1].as_py() for column in source.table.columns[:50] if is_text(plain(column)))
    total = r"(?i)\s*(grand )?(totals?|sum|summe):?\s*"
    named = len(X) > 2 and X.size > 0 and any(re.fullmatch(total, str(cell)) for cell in cells)
    return named and np.allclose(np.nansum(X[:-1], axis=0, dtype=np.float64), X[-1], rtol=1e-4)


def extract(source: Source, choice: Choice, reading: Reading) -> Extract:
    n_rows, (X, features) = source.n_rows, _features(source, choice, reading)
    axes = []
    for name in choice.features:
        shape = features[name].values.shape if features else ()
        axes += [f"{name}_{at}" for at in range(shape[1])] if shape[1:] else [name]
    columns = [([name], parsed) for name, parsed in features.items()]
    weights = times = groups = None
    in_utc, wanted, blank = False, np.ones(n_rows, bool), np.zeros(n_rows, bool)
    if choice.weight:
        weights = parse_numbers(source, choice.weight, reading, choice.measures)
        columns.append(([choice.weight], weights))
    if choice.time:
        times, in_utc = parse_times(source, choice.time, reading, choice.dated, choice.measures)
        columns.append((list(choice.time), times))
    if choice.by:
        groups = pa.table({name: _keys(source.table[name]) for name in choice.by})
        for keys in groups.columns:
            blank |= flags(keys.is_null(nan_is_null=True))
    faults = [(parsed.bad, names, parsed.kind) for names, parsed in columns]
    for _, parsed in columns:
        blank |= parsed.blank
    if choice.in_degrees:
        for axis, signs in hemisphere_columns(source.names, choice.features).items():
            negative = matching(
                tidy_text(as_flat(source.table[signs])), ("(?i:s|south)", "(?i:w|west)")[axis]
            )
            X[negative, axis] = -np.abs(X[negative, axis])
        for name, values, (angle, limit) in zip(axes, X.T, DEGREES.items(), strict=True):
            faults.append((np.abs(values) > limit, [name], f"a {angle} within ±{limit}"))
    totals = not reading.in_parts and _is_totals_row(source, X)
    flaws = source.flaws | ({n_rows - 1: "is a row of totals"} if totals else {})
    if choice.where:
        wanted, unreadable = rows_where(source, choice.where, reading, choice.measures)
        faults = [(rows & wanted, names, kind) for rows, names, kind in faults]
        faults += [
            (rows, [n], "a value that --where can compare") for n, rows in unreadable.items()
        ]

    def fault(row: int) -> str | None:
        reasons = (
            f"{source.place(row)}, {' and '.join(source.cell(row, n) for n in names)}, not {kind}"
            for rows, names, kind in faults
            if rows[row]
        )
        return f"{source.place(row)} {flaws[row]}" if row in flaws else next(reasons, None)

    invalid = np.zeros(n_rows, bool)
    invalid[[row for row in flaws if wanted[row]]] = True
    for rows, _, _ in faults:
        invalid |= rows
    if invalid.any() and not choice.skip_invalid:
        others = f" and {invalid.sum() - 1:,} more" if invalid.sum() > 1 else ""
        raise ValueError(
            f"{source.name}: {fault(int(invalid.argmax()))}. Fix it, or give --skip-invalid to "
            f"skip it{others}."
        )
    unused = {
        "blank": blank & wanted & ~invalid,
        "invalid": invalid,
        "not --where": ~wanted & ~invalid,
    }
    skipped = {reason: int(rows.sum()) for reason, rows in unused.items() if rows.any()}
    rows = np.flatnonzero(wanted & ~(blank | invalid))
    pick = rows if skipped else slice(None)
    moments = None if times is None else times.values[pick]
    if in_utc and moments is not None and len(rows):
        moments = pa.array(moments, pa.timestamp(np.datetime_data(moments.dtype)[0], "UTC"))
    amounts = None if weights is None else weights.values[pick]
    groups = groups.take(rows) if groups is not None and skipped else groups
    positions = np.where(invalid[:, None], np.nan, X) if invalid.any() and len(axes) <= 3 else X
    return Extract(
        source,
        choice,
        reading,
        axes,
        rows,
        X[pick],
        amounts,
        moments,
        groups,
        positions,
        skipped,
        fault,
    )
