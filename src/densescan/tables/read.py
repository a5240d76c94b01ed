"""Reads a file into an Arrow table. Text files keep every cell as the text that it is."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from densescan.runtime.arrays import Array


@dataclass(frozen=True)
class Source:
    path: Path
    table: pa.Table
    matrix: Array | None = None  # A .npy file's own array, which needs no reassembling.


def _read_csv(path: Path) -> Source:
    parsing = csv.ParseOptions(newlines_in_values=True)
    names = csv.open_csv(path, parse_options=parsing).schema.names
    as_text = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    return Source(path, csv.read_csv(path, parse_options=parsing, convert_options=as_text))


def _read_npy(path: Path) -> Source:
    matrix: Array = np.lib.format.open_memmap(path, mode="r")
    if matrix.ndim not in (1, 2) or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"it holds {matrix.dtype} of shape {matrix.shape}, not a matrix of numbers"
        )
    matrix = matrix.astype(matrix.dtype.newbyteorder("="), copy=False)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    return Source(path, pa.table({str(i): column for i, column in enumerate(matrix.T)}), matrix)


_READERS = {
    ".csv": _read_csv,
    ".parquet": lambda path: Source(path, parquet.ParquetFile(path).read()),
    ".npy": _read_npy,
}


def read_table(path: Path) -> Source:
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    if path.suffix.lower() not in _READERS:
        raise ValueError(f"Cannot read {path}: its name must end in {', '.join(_READERS)}.")
    try:
        source = _READERS[path.suffix.lower()](path)
    except (ValueError, pa.ArrowException) as error:
        raise ValueError(f"Cannot read {path}: {error}") from None
    if source.table.num_rows == 0:
        raise ValueError(f"{path} has no rows.")
    return source
