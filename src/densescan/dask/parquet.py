"""From Parquet files to a folder of labelled ones, read and written by the workers."""

import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import delayed
from distributed import KilledWorker
from pyarrow import parquet

from densescan.dask.graph import NoRows, label_blocks
from densescan.runtime.arrays import Array, Int64s
from densescan.tables.columns import hemisphere_columns
from densescan.tables.extract import Choice, Extract, extract
from densescan.tables.formats.parquet_files import read_groups, write_parquet
from densescan.tables.parsing.cells import is_text, plain
from densescan.tables.roles import ROLES, labelled, roles_of
from densescan.tables.source import Output, Reading, Source

_CHUNK_BYTES = 32_000_000


@dataclass(frozen=True)
class Chunk:
    path: str
    row_groups: tuple[int, ...]

    def read(self, choice: Choice, reading: Reading, whole: bool) -> Extract:
        with parquet.ParquetFile(self.path) as file:
            signs = hemisphere_columns(file.schema_arrow.names, choice.features)
            columns = None if whole or choice.where or signs else list(set(choice.measures))
            first = sum(file.metadata.row_group(at).num_rows for at in range(self.row_groups[0]))
        with open(self.path, "rb") as data:
            table = read_groups(data, self.row_groups, columns, threads=False)
        for name in choice.measures if reading.decimal is None else ():
            if is_text(plain(table[name])):  # Each chunk might take 1.234 in its own way.
                raise ValueError(
                    f"{self.path}: column {name!r} is text. On Dask, say which mark is the decimal "
                    "one: --decimal point or comma."
                )
        source = Source(self.path, table, lambda row: f"row {first + row + 1}")
        return extract(source, choice, replace(reading, seen={}))


def chunks_of(path: Path, columns: list[str]) -> list[Chunk]:
    try:
        footer = parquet.read_metadata(path)
    except pa.ArrowInvalid:
        raise ValueError(f"{path} is not a Parquet file.") from None
    if missing := set(columns) - set(footer.schema.to_arrow_schema().names):
        raise ValueError(f"{path} has no column {min(missing)!r}.")
    groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
    sizes = [max(group.total_byte_size, group.num_rows * 8 * len(columns)) for group in groups]
    step, numbers = max(_CHUNK_BYTES // (max(sizes, default=0) or 1), 1), range(len(groups))
    return [Chunk(str(path.absolute()), tuple(numbers[at : at + step])) for at in numbers[::step]]


def _read(chunk: Chunk, choice: Choice, reading: Reading) -> tuple[Array, Array | None]:
    data = chunk.read(choice, reading, whole=False)
    return data.X, data.weights


def _write(
    chunk: Chunk, choice: Choice, reading: Reading, result: tuple[Array, Int64s], out: str
) -> Int64s:
    """Returns the count of each role, and the number of clusters up to the highest seen."""
    data, (core, labels) = chunk.read(choice, reading, whole=True), result
    roles = roles_of(labels, core)
    write_parquet(Output(labelled(data.source.table, data.rows, labels, roles, np.int64)), out)
    counts = np.bincount(roles, minlength=len(ROLES))
    counts[ROLES.index("skipped")] = sum(data.skipped.values())
    return np.append(counts, labels.max(initial=-1) + 1)


def cluster_files(
    paths: list[Path],
    choice: Choice,
    reading: Reading,
    out: Path,
    compute: Callable[[Any], Any],
    **settings: Any,
) -> dict[str, int]:
    """Label the files' rows into the folder `out`, which appears only once it is complete.

    Returns the number of clusters, and of rows in each role.
    """
    columns, weight = choice.measures, choice.weight
    chunks = [chunk for path in paths for chunk in chunks_of(path, columns)]
    names = set(parquet.read_schema(paths[0]).names)
    for path in paths[1:]:
        if odd := set(parquet.read_schema(path).names) ^ names:
            raise ValueError(f"Only one of {paths[0]} and {path} has the column {min(odd)!r}.")
    if not chunks:
        raise ValueError("The files have no rows.")
    blocks = [delayed(partial(_read, chunk, choice, reading))() for chunk in chunks]
    weights = [block[1] if weight else None for block in blocks]
    points = [block[0] for block in blocks]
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
            delayed(partial(_write, chunk, choice, reading))(
                result, str(folders[at] / f"part-{at:07}.parquet")
            )
            for at, (chunk, result) in enumerate(zip(chunks, results, strict=True))
        ]
        counts = np.array(compute(delayed(writes)))
        if len(list(folder.rglob("part-*.parquet"))) != len(writes):
            raise ValueError(f"The workers do not share {out.parent.resolve()} with this machine.")
        folder.rename(out)
    except NoRows:
        failing = " or fails --where" if choice.where else ""
        raise ValueError(f"No row is left to use: each is blank or invalid{failing}.") from None
    except KilledWorker:
        raise ValueError("Workers kept dying, most likely for lack of memory.") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    roles = dict(zip(ROLES, counts.sum(axis=0).tolist(), strict=False))
    return {"clusters": int(counts[:, -1].max())} | roles
