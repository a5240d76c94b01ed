"""Writes the input back with each row's cluster and role, in the format that a name asks for."""

import contextlib
import gzip
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
import pyarrow as pa
from pyarrow import compute

from densescan.runtime.arrays import Array, Int64s
from densescan.runtime.files import atomic_write
from densescan.tables.extract import Extract, parse_measure
from densescan.tables.formats.catalogue import FORMATS, ending_of
from densescan.tables.parsing.cells import holds, is_text, losslessly_typed
from densescan.tables.roles import labelled
from densescan.tables.source import Output
from densescan.tables.text import STANDARD_STREAM


def check_destinations(
    inputs: list[Path], outputs: list[tuple[Path | None, tuple[str, ...]]]
) -> None:
    """Each output comes with the endings that it may have, if that matters."""
    taken = {path.resolve(): "an input" for path in inputs if str(path) != STANDARD_STREAM}
    for path, endings in outputs:
        if path is None:
            continue
        if endings and ending_of(path) not in endings:
            raise ValueError(f"Cannot write {path}: its name must end in {', '.join(endings)}.")
        if not path.parent.is_dir() or path.is_dir():
            problem = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
            raise ValueError(f"Cannot write {path}: {problem}.")
        for other, what in taken.items():
            same = other.exists() and path.exists() and path.samefile(other)
            if (same or other == path.resolve()) and not path.is_char_device():
                raise ValueError(f"{path} is already {what}. Give this output another name.")
        taken[path.resolve()] = "an output"


@contextlib.contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    try:
        if str(path) == STANDARD_STREAM:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
            return
        with atomic_write(path) as file, contextlib.ExitStack() as stack:
            if path.suffix.lower() == ".gz":
                file = cast(BinaryIO, stack.enter_context(gzip.GzipFile(path.stem, "wb", 3, file)))
            yield file
    except (ValueError, OverflowError, pa.ArrowException) as error:
        raise ValueError(f"Cannot write {path}: {error}. Parquet holds any table.") from None


def write_table(output: Output, path: Path) -> None:
    write = FORMATS[ending_of(path)].write
    assert write, "check_destinations admits only these"
    with opened(path) as file:
        write(output, file)


def typed_column(data: Extract, at: int) -> Any:
    """A column of delimited text as numbers, if it is in use as such or if that loses nothing.

    Either way the numbers are those of the parse that clustering uses.
    """
    source, choice = data.source, data.choice
    name, cells = source.table.column_names[at], source.table[at]
    if not (source.delimiter and is_text(cells)):
        return cells
    typed = losslessly_typed(cells)
    in_use = name in choice.measures or (
        list(choice.time) == [name] and np.asarray(data.times[:1]).dtype.kind == "f"
    )
    if pa.types.is_integer(typed.type):
        return typed
    if (
        is_text(typed)
        and source.delimiter == ";"
        and name not in (*source.quoted, *choice.by)
        and holds(cells, ",")
    ):
        typed = losslessly_typed(compute.replace_substring(cells, ",", "."))
    if in_use or not is_text(typed):
        with contextlib.suppress(ValueError, KeyError):  # Its mark is open, or its name shared.
            values, blank, bad, _ = parse_measure(source, name, choice, data.reading)
            usable = values.ndim == 1 and not bad.any()
            if usable and (in_use or np.array_equal(values, typed, equal_nan=True)):
                return pa.array(values, mask=blank)
    return cells


def output_of(data: Extract, path: Path) -> Output:
    """The input's own cells, in the types that suit this destination."""
    table, positions = data.source.table, None
    if FORMATS[ending_of(path)].typed:
        positions = data.positions[:, data.east_first] if len(data.axes) <= 3 else data.positions
        if data.source.delimiter:
            columns = [typed_column(data, at) for at in range(table.num_columns)]
            table = pa.table(columns, table.column_names)
    return Output(table, data.source, data.choice.features, positions)


def write_rows(data: Extract, labels: Int64s, roles: Array, path: Path) -> list[str]:
    """`labels` and `roles` refer to the rows used. Returns the names of the added columns."""
    output = output_of(data, path)
    table = labelled(output.table, data.rows, labels, roles)
    write_table(output._replace(table=table), path)
    return table.column_names[-2:]
