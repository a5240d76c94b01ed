"""Writes a file's rows without their duplicates, or with what each of them repeats."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from densescan.runtime.arrays import Array, Doubles, Int64s
from densescan.tables.extract import Extract
from densescan.tables.formats.arrays import named_arrays, write_fields
from densescan.tables.formats.catalogue import TABLE_ENDINGS, ending_of
from densescan.tables.source import unused_names
from densescan.tables.write import opened, output_of, write_table

ENDINGS = (*TABLE_ENDINGS, ".npy")
ADDED_COLUMNS = ["duplicate_of", "distance"]


def _filtered(table: pa.Table, kept: Array) -> pa.Table:
    """Arrow cannot filter its view types, which Polars writes, but it can slice any."""
    try:
        return table.filter(kept)
    except pa.ArrowNotImplementedError:
        runs = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2)
        parts = [table[:0], *(table[start:stop] for start, stop in runs.tolist())]
        return pa.concat_tables(parts).combine_chunks()


def write_kept(data: Extract, kept: Array, path: Path) -> None:
    """`kept` has a flag for every row of the file."""
    source = data.source
    if ending_of(path) == ".npy" and source.matrix is not None:
        with opened(path) as file:
            np.save(file, source.matrix[kept], allow_pickle=False)
        return
    output = output_of(data, path)
    table = _filtered(output.table, kept)
    if ending_of(path) == ".npy":
        with opened(path) as file:
            write_fields(named_arrays(table), file, n_added=0)
        return
    positions = output.positions[kept] if ending_of(path) == ".geojson" else None
    write_table(output._replace(table=table, positions=positions, kept=kept), path)


def write_marked(data: Extract, originals: Int64s, distances: Doubles, path: Path) -> list[str]:
    """`originals` counts rows from 1, and is 0 for a kept row. Returns the added columns' names."""
    source, is_npy = data.source, ending_of(path) == ".npy"
    names = unused_names(source.names, *ADDED_COLUMNS)
    if is_npy:
        # With a field for each column of a wide matrix, NumPy would refuse the header as too long.
        whole = source.matrix
        own = named_arrays(output_of(data, path).table) if whole is None else {"values": whole}
        with opened(path) as file:
            write_fields(own | {names[0]: originals, names[1]: distances}, file)
        return names
    output = output_of(data, path)
    table = output.table
    for name, values in zip(names, (originals, distances), strict=True):
        table = table.append_column(name, pa.array(values, mask=originals == 0))
    write_table(output._replace(table=table), path)
    return names
