"""The formats, by the endings of files' names, with a reader and a writer each."""

import re
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from densescan.runtime.files import is_special
from densescan.tables.formats.arrays import read_npy, write_npy
from densescan.tables.formats.delimited import read_delimited, write_delimited
from densescan.tables.formats.json_files import (
    read_json,
    read_json_lines,
    write_geojson,
    write_json_lines,
)
from densescan.tables.formats.lidar import read_cloud, write_cloud
from densescan.tables.formats.parquet_files import read_parquet, write_parquet
from densescan.tables.formats.workbooks import read_workbook
from densescan.tables.source import Output, Reading, Source
from densescan.tables.text import STANDARD_STREAM, File


class Format(NamedTuple):
    read: Callable[[File, Reading], Source]
    write: Callable[[Output, BinaryIO], None] | None = None
    typed: bool = True  # Its cells can be numbers, and not only text.
    any_table: bool = True  # It holds more than labelled rows.
    zipped: bool = False  # It may be written with .gz after its ending.


def _read_any_text(file: File, reading: Reading) -> Source:
    start = file.read()[:999].replace(b"\0", b"")
    is_json = re.match(rb'[\s\x80-\xff]*(\[\s*)?\{\s*["}]', start)
    return (read_json if is_json else read_delimited)(file, reading)


FORMATS = {
    ".csv": Format(read_delimited, partial(write_delimited, delimiter=","), False, zipped=True),
    ".tsv": Format(read_delimited, partial(write_delimited, delimiter="\t"), False, zipped=True),
    ".parquet": Format(read_parquet, write_parquet),
    ".jsonl": Format(read_json_lines, write_json_lines, zipped=True),
    ".ndjson": Format(read_json_lines, write_json_lines, zipped=True),
    ".geojson": Format(read_json, write_geojson),
    ".json": Format(read_json),
    ".xlsx": Format(read_workbook),
    ".las": Format(read_cloud, partial(write_cloud, compress=False), any_table=False),
    ".laz": Format(read_cloud, partial(write_cloud, compress=True), any_table=False),
    ".npy": Format(read_npy, write_npy, any_table=False),
}
ROW_ENDINGS = tuple(ending for ending, each in FORMATS.items() if each.write)
TABLE_ENDINGS = tuple(ending for ending in ROW_ENDINGS if FORMATS[ending].any_table)


def ending_of(path: Path) -> str:
    """Of a file to write. A pipe whose name does not tell gets CSV."""
    inner = Path(path.name.lower().removesuffix(".gz")).suffix
    if str(path) == STANDARD_STREAM or (not path.suffix and is_special(path)):
        return ".csv"
    return inner if inner in FORMATS and FORMATS[inner].zipped else path.suffix.lower()


def read_table(path: Path, reading: Reading) -> Source:
    """A name with any other ending is taken for text."""
    file, ending = File(path), Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if str(path) != STANDARD_STREAM and (not path.exists() or path.is_dir()):
            raise ValueError("it is a folder" if path.is_dir() else "there is no such file")
        source = FORMATS.get(ending, Format(_read_any_text)).read(file, reading)
    except (ValueError, OSError, EOFError, RecursionError, zlib.error, pa.ArrowException) as error:
        known = "" if ending in FORMATS else f" Formats go by the ending: {', '.join(FORMATS)}."
        advice = known if "not text" in str(error) else ""
        raise ValueError(f"Cannot read {file.name}: {str(error).rstrip('.')}.{advice}") from None
    pa.default_memory_pool().release_unused()
    if source.n_rows == 0:
        raise ValueError(f"{file.name} has no rows of data.")
    return source
