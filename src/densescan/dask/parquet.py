"""From Parquet files to a folder of labelled ones, read and written by the workers."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from dask.delayed import delayed
from distributed import KilledWorker
from pyarrow import parquet

from densescan.dask.graph import label_blocks
from densescan.runtime.arrays import Array, Int64s
from densescan.tables.source import unused_names
from densescan.tables.write import ROLES

_CHUNK_BYTES = 32_000_000


class Chunk(NamedTuple):
    path: str
    row_groups: tuple[int, ...]

    def read(self, columns: list[str] | None = None) -> pa.Table:
        with parquet.ParquetFile(self.path) as file:
            return file.read_row_groups(self.row_groups, columns, use_threads=False)


def chunks_of(path: Path, columns: list[str]) -> list[Chunk]:
    try:
        footer = parquet.read_metadata(path)
    except pa.ArrowInvalid:
        raise ValueError(f"{path} is not a Parquet file.") from None
    schema = footer.schema.to_arrow_schema()
    for name in columns:
        kind = schema.field(name).type if name in schema.names else pa.string()
        if not (pa.types.is_null(kind) or pa.types.is_floating(kind) or pa.types.is_integer(kind)):
            raise ValueError(f"{path} has no column of numbers named {name!r}.")
    groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
    largest = max(
        (max(g.total_byte_size, g.num_rows * 8 * len(columns)) for g in groups), default=0
    )
    step, numbers = max(_CHUNK_BYTES // (largest or 1), 1), range(len(groups))
    return [Chunk(str(path.absolute()), tuple(numbers[at : at + step])) for at in numbers[::step]]


def _values(table: pa.Table, columns: list[str]) -> tuple[Array, Array]:
    """And which rows have no blank cell."""
    values = np.array([np.asarray(table[name], np.float64) for name in columns])
    return values, ~np.isnan(values).any(axis=0)


def _read(path: str, row_groups: tuple[int, ...], columns: list[str]) -> Array:
    values, used = _values(Chunk(path, row_groups).read(columns), columns)
    return np.column_stack(list(values if used.all() else values[:, used]))


def _read_weights(block: Array) -> Array:
    return block[:, -1]


def _write(
    path: str,
    row_groups: tuple[int, ...],
    columns: list[str],
    result: tuple[Array, Int64s],
    out: str,
) -> Int64s:
    """Returns the count of each role, and the number of clusters up to the highest seen."""
    table, (core, labels) = Chunk(path, row_groups).read(), result
    used, names = _values(table, columns)[1], unused_names(table.column_names, "cluster", "role")
    clusters = np.zeros(len(used), np.int64)
    roles = np.full(len(used), ROLES.index("skipped"), np.int8)
    clusters[used], roles[used] = labels, (labels >= 0).astype(np.int8) + core
    table = table.append_column(names[0], pa.array(clusters, mask=~used))
    parquet.write_table(table.append_column(names[1], pa.array(ROLES).take(roles)), out)
    return np.append(np.bincount(roles, minlength=len(ROLES)), labels.max(initial=-1) + 1)


def cluster_files(
    paths: list[Path],
    features: list[str],
    weight: str | None,
    out: Path,
    compute: Callable[[Any], Any],
    **settings: Any,
) -> dict[str, int]:
    """`out` appears only when it is whole. Returns the counts of clusters and of each role."""
    columns = features + ([weight] if weight else [])
    chunks = [chunk for path in paths for chunk in chunks_of(path, columns)]
    names = set(parquet.read_schema(paths[0]).names)
    for path in paths[1:]:
        if odd := set(parquet.read_schema(path).names) ^ names:
            raise ValueError(f"Only one of {paths[0]} and {path} has the column {min(odd)!r}.")
    if not chunks:
        raise ValueError("The files have no rows.")
    blocks = [delayed(_read)(*chunk, columns) for chunk in chunks]
    weights = [delayed(_read_weights)(block) if weight else None for block in blocks]
    points = [block[:, :-1] for block in blocks] if weight else blocks
    scratch = Path(tempfile.mkdtemp(prefix=f".{out.name}.partial-", dir=out.parent.resolve()))
    try:
        # Folders such as year=2025 hold a column, so the output keeps them.
        folder, parents = scratch / "parts", [Path(chunk.path).parent for chunk in chunks]
        root = os.path.commonpath(parents)
        folders = [folder / parent.relative_to(root) for parent in parents]
        for each in folders:
            each.mkdir(parents=True, exist_ok=True)
        results = label_blocks(points, weights, **settings)[0]
        writes = [
            delayed(_write)(*chunk, columns, result, str(folders[at] / f"part-{at:07}.parquet"))
            for at, (chunk, result) in enumerate(zip(chunks, results, strict=True))
        ]
        counts = np.array(compute(delayed(writes)))
        if len(list(folder.rglob("part-*.parquet"))) != len(writes):
            raise ValueError(f"The workers do not share {out.parent.resolve()} with this machine.")
        folder.rename(out)
    except KilledWorker:
        raise ValueError("Workers kept dying, most likely for lack of memory.") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return {"clusters": int(counts[:, -1].max())} | dict(
        zip(ROLES, counts.sum(axis=0).tolist(), strict=False)
    )
