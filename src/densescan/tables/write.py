"""Writes the input back with each row's cluster and role, in the format that a name asks for."""

import contextlib
import gzip
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
import pyarrow as pa

from densescan.runtime.arrays import Array, Int64s
from densescan.runtime.files import atomic_write
from densescan.tables import json_files
from densescan.tables.cells import plain, with_types
from densescan.tables.delimited import write_delimited
from densescan.tables.extract import Extract
from densescan.tables.read import STANDARD_STREAM
from densescan.tables.source import is_text, unused_names

ROLES = ("noise", "border", "core", "skipped")
SKIPPED_LABEL = -2  # Where a format has no empty cell.
TABLE_ENDINGS = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson", ".geojson")
ROW_ENDINGS = (*TABLE_ENDINGS, ".las", ".laz", ".npy")


def ending_of(path: Path) -> str:
    name = path.name.lower()
    zipped = name.endswith((".csv.gz", ".tsv.gz", ".jsonl.gz"))
    return ".csv" if str(path) == STANDARD_STREAM else Path(name[:-3] if zipped else name).suffix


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
            if other == path.resolve() or (
                other.exists() and path.exists() and path.samefile(other)
            ):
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


def _as_flat(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lists, structs and bytes as text, for formats that have no such cells."""
    cells = plain(cells)
    if not (
        pa.types.is_nested(cells.type)
        or "binary" in str(cells.type)
        or isinstance(cells.type, pa.BaseExtensionType)
    ):
        return cells
    texts = (
        None if cell is None else json_files.to_json(cell).strip('"') for cell in cells.to_pylist()
    )
    return pa.chunked_array([pa.array(texts, pa.string())])


def _as_numpy(cells: pa.ChunkedArray) -> Array:
    cells = _as_flat(cells)
    if pa.types.is_integer(cells.type) and cells.null_count:  # As floats, long ids would round.
        cells = cells.cast(pa.string())
    values = np.asarray(cells)
    return (
        np.asarray(cells.cast(pa.string()).fill_null("")).astype(str)
        if values.dtype == object
        else values
    )


def write_table(table: pa.Table, file: BinaryIO, ending: str) -> None:
    if ending == ".parquet":
        from pyarrow import parquet

        parquet.write_table(table, file)
    elif ending in (".jsonl", ".ndjson"):
        json_files.write_json_lines(map(json_files.to_json, json_files.records_of(table)), file)
    else:
        flat = pa.table([_as_flat(cells) for cells in table.columns], table.column_names)
        write_delimited(flat, file, "\t" if ending == ".tsv" else ",")


def _write_json(data: Extract, table: pa.Table, file: BinaryIO, ending: str) -> None:
    source, added = data.source, table.select(range(table.num_columns)[-2:])
    objects = source.objects and json_files.extended(source.objects(), added)
    if ending != ".geojson":
        if objects:
            json_files.write_json_lines(objects, file)
        else:
            write_table(table, file, ending)
    elif source.collection:
        pairs = zip(source.collection["features"], json_files.records_of(added), strict=True)
        features = (old | {"properties": (old.get("properties") or {}) | new} for old, new in pairs)
        json_files.write_features(features, file, source.collection)
    elif data.positions.shape[1] in (2, 3):
        records = map(json.loads, objects) if objects else json_files.records_of(table)
        positions = data.positions[:, data.choice.east_first]
        json_files.write_features(json_files.point_features(records, positions), file)
    else:
        raise ValueError("GeoJSON needs 2 or 3 coordinates")


def _write_numbers(
    data: Extract, table: pa.Table, added: dict[str, Array], file: BinaryIO, ending: str
) -> None:
    source = data.source
    if ending == ".npy":
        names = unused_names([], *(name or "column" for name in table.column_names))
        columns = [*map(_as_numpy, table.columns), *added.values()]
        columns[-1] = np.array(ROLES)[columns[-1]]
        fields = [
            (name, cells.dtype) for name, cells in zip([*names, *added], columns, strict=True)
        ]
        np.save(file, np.rec.fromarrays(columns, np.dtype(fields)), allow_pickle=False)
        return
    from densescan.tables.lidar import new_cloud, write_cloud

    cloud = source.cloud
    if cloud is None:
        cloud, others = new_cloud(data.positions), table.drop_columns(data.choice.features)
        added = dict(zip(others.column_names, map(_as_numpy, others.columns), strict=True)) | added
    write_cloud(cloud, added, file, compress=ending == ".laz")


def write_rows(data: Extract, labels: Int64s, core_rows: Int64s, path: Path) -> list[str]:
    """`labels` and `core_rows` refer to the rows used. Returns the names of the added columns."""
    table, ending = data.source.table, ending_of(path)
    names = unused_names(table.column_names, "cluster", "role")
    clusters = np.full(len(table), SKIPPED_LABEL, np.int32)
    clusters[data.rows] = labels
    roles = (clusters >= 0).astype(np.uint8)
    roles[clusters == SKIPPED_LABEL] = ROLES.index("skipped")
    roles[data.rows[core_rows]] = ROLES.index("core")
    if (
        data.source.delimiter
        and ending not in (".csv", ".tsv")
        and all(map(is_text, table.columns))
    ):
        table = with_types(table, data.choice.features)
    with opened(path) as file:
        if ending in (".npy", ".las", ".laz"):
            _write_numbers(
                data, table, dict(zip(names, (clusters, roles), strict=True)), file, ending
            )
            return names
        table = table.append_column(names[0], pa.array(clusters, mask=clusters == SKIPPED_LABEL))
        table = table.append_column(names[1], pa.array(ROLES).take(roles))
        if ending in (".geojson", ".jsonl", ".ndjson"):
            _write_json(data, table, file, ending)
        else:
            write_table(table, file, ending)
    return names
