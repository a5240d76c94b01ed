"""Writes the input back with each row's cluster and role."""

import itertools
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from densescan.engine.clustering import Clustering
from densescan.runtime.files import atomic_write
from densescan.tables.read import Source

_ROLES = ("noise", "border", "core")


def _write_csv(table: pa.Table, file: BinaryIO) -> None:
    try:
        csv.write_csv(table, file, csv.WriteOptions(quoting_style="none", quoting_header="none"))
    except pa.ArrowInvalid:  # Some cell needs quotes, and Arrow quotes all text or none.
        file.seek(0)
        file.truncate()
        csv.write_csv(table, file)


_WRITERS = {".csv": _write_csv, ".parquet": parquet.write_table}


def check_destination(path: Path, input_path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise ValueError(f"Cannot write {path}: its name must end in {', '.join(_WRITERS)}.")
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.exists() and input_path.exists() and path.samefile(input_path):
        raise ValueError(f"{path} is the input file. Give the output another name.")


def _unused_name(table: pa.Table, name: str) -> str:
    taken = {column.casefold() for column in table.column_names}
    choices = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(choice for choice in choices if choice not in taken)


def write_labelled(source: Source, clustering: Clustering, path: Path) -> None:
    roles = (clustering.labels >= 0).astype(np.int8)
    roles[clustering.core_rows] = _ROLES.index("core")
    table = source.table
    for name, cells in (
        ("cluster", pa.array(clustering.labels)),
        ("role", pa.array(_ROLES).take(roles)),
    ):
        table = table.append_column(_unused_name(table, name), cells)
    try:
        with atomic_write(path) as file:
            _WRITERS[path.suffix.lower()](table, file)
    except pa.ArrowException as error:
        raise ValueError(f"Cannot write {path}: {error}. Parquet holds any column.") from None
