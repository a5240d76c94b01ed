"""Opens a file by its name's ending."""

import dataclasses
import datetime
import functools
import gzip
import io
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from densescan.tables.delimited import read_delimited
from densescan.tables.grid import find_header, is_blank, table_of
from densescan.tables.json_files import read_json, read_json_lines
from densescan.tables.source import Reading, Source
from densescan.tables.text import as_text, check_line_lengths

STANDARD_STREAM = "-"
_DELIMITED = (".csv", ".tsv", ".txt", ".tab")
_JSON_LINES = (".jsonl", ".ndjson")
_JSON = (".geojson", ".json")
_ENDINGS = (*_DELIMITED, *_JSON_LINES, *_JSON, ".parquet", ".xlsx", ".npy", ".las", ".laz")


def _read_npy(name: str, path: Path) -> Source:
    try:
        array: Any = np.lib.format.open_memmap(path, mode="r")
    except OSError:
        raise
    except Exception as error:  # NumPy parses the header as Python, which fails in many ways.
        raise ValueError(f"it is damaged, or not a .npy file of numbers ({error})") from None
    array = np.asarray(array).astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.names and array.ndim == 1:
        return Source(name, pa.table({field: array[field] for field in array.dtype.names}))
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not a matrix of numbers")
    matrix = array[:, None] if array.ndim == 1 else array
    table = pa.table({str(at): column for at, column in enumerate(np.asfortranarray(matrix).T)})
    return Source(name, table, default_columns=table.column_names, matrix=matrix)


def _sheet_cell(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return None if cell == "" else cell


def _read_workbook(name: str, data: bytes, wanted: str | None) -> Source:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if wanted not in (None, *book.sheet_names):
            raise ValueError(f"it has no sheet {wanted!r}, only {', '.join(book.sheet_names)}")
        titles = [wanted] if wanted else book.sheet_names
        sheets = (book.get_sheet_by_name(title, load_merged_cells=False) for title in titles)
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
        grid = [list(map(_sheet_cell, row)) for row in sheet.to_python()]
    except CalamineError as error:
        raise ValueError(f"it is damaged, or not a workbook ({error})") from None
    names, start = find_header(grid)
    kept = [at for at in range(start, len(grid)) if not all(map(is_blank, grid[at]))]
    several = wanted is None and len(book.sheet_names) > 1
    notes = [f"Read the largest sheet, {sheet.name!r}; --sheet picks another."] if several else []
    table, top = table_of(names, [grid[at] for at in kept], None), (sheet.start or (0, 0))[0]
    return Source(name, table, lambda row: f"row {top + kept[row] + 1}", notes)


def _unzipped(data: bytes) -> bytes:
    return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data


def _read_bytes(
    name: str, data: bytes, ending: str, reading: Reading, path: Path | None = None
) -> Source:
    """With a `path` to read them from again, the bytes need not be kept to find a row's line."""
    data = _unzipped(data)
    if not data or data.isspace():
        raise ValueError("it is empty")
    if ending == ".xlsx":
        return _read_workbook(name, data, reading.sheet)
    if ending in (".las", ".laz"):
        from densescan.tables.lidar import read_cloud

        return read_cloud(name, data)
    if ending in _JSON:
        return read_json(as_text(name, data, reading.encoding))
    check_line_lengths(data)
    text = as_text(name, data, reading.encoding)
    if ending == "" and next(text.lines()).lstrip().startswith("{"):
        return (
            read_json_lines(text) if b'"FeatureCollection"' not in data[:999] else read_json(text)
        )
    if ending in _JSON_LINES:
        return read_json_lines(text)
    if path is None or not path.is_file():
        return read_delimited(text, functools.partial(dataclasses.replace, text))
    encoding = text.encoding
    return read_delimited(text, lambda: as_text(name, _unzipped(path.read_bytes()), encoding))


def _read(name: str, path: Path, reading: Reading) -> Source:
    if str(path) == STANDARD_STREAM:
        return _read_bytes(name, sys.stdin.buffer.read(), "", reading)
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    if not path.exists() or path.is_dir():
        raise ValueError("it is a folder" if path.is_dir() else "there is no such file")
    if ending not in ("", *_ENDINGS):
        raise ValueError(f"its name must end in one of {', '.join(_ENDINGS)}")
    if ending == ".parquet":
        from pyarrow import parquet

        with path.open("rb") as file:
            return Source(name, parquet.ParquetFile(file).read())
    if ending == ".npy":
        return _read_npy(name, path)
    return _read_bytes(name, path.read_bytes(), ending, reading, path)


def read_table(path: Path, reading: Reading) -> Source:
    name = "standard input" if str(path) == STANDARD_STREAM else str(path)
    try:
        source = _read(name, path, reading)
    except (ValueError, OSError, EOFError, RecursionError, zlib.error, pa.ArrowException) as error:
        raise ValueError(f"Cannot read {name}: {str(error).rstrip('.')}.") from None
    pa.default_memory_pool().release_unused()
    if source.table.num_rows == 0:
        raise ValueError(f"{name} has no rows of data.")
    return source
