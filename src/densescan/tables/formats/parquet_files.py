"""Parquet. Arrow needs several times the size of the lists that it decodes or encodes at once."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import pyarrow as pa

from densescan.tables.parsing.lists import in_one_piece, is_list_of_numbers
from densescan.tables.source import Output, Reading, Source
from densescan.tables.text import File

_BATCH_VALUES = 2**19
_BUFFER_BYTES = 2**20
_GROUP_BYTES = 2**25
_MOST_GROUP_ROWS = 2**20  # Arrow's default.


def read_groups(
    data: Any, groups: Sequence[int] | None = None, columns: Any = None, threads: bool = True
) -> pa.Table:
    """Some or all row groups and columns of an open binary file."""
    from pyarrow import parquet

    file = parquet.ParquetFile(data)
    groups = range(file.num_row_groups) if groups is None else groups
    if not groups or not any(map(is_list_of_numbers, file.schema_arrow)):
        return file.read_row_groups(groups, columns, use_threads=threads)
    file = parquet.ParquetFile(
        data, metadata=file.metadata, buffer_size=_BUFFER_BYTES, pre_buffer=False
    )
    batches = []
    for at in groups:
        group = file.metadata.row_group(at)
        n_values = max(group.column(each).num_values for each in range(group.num_columns))
        size = group.num_rows * _BATCH_VALUES // max(n_values, 1) + 1
        batches += file.iter_batches(size, [at], columns, use_threads=False)
    table = pa.Table.from_batches(batches, file.read_row_groups([], columns).schema)
    joined = [in_one_piece(cells) if is_list_of_numbers(cells) else cells for cells in table]
    return pa.Table.from_arrays(joined, schema=table.schema)


def read_parquet(file: File, reading: Reading) -> Source:
    with file.path.open("rb") as data:
        return Source(file.name, read_groups(data))


def write_parquet(output: Output, file: BinaryIO | str) -> None:
    from pyarrow import parquet

    table, options = output.table, dict[str, Any]()
    if any(map(is_list_of_numbers, table.schema)):
        rows = len(table) * _GROUP_BYTES // max(table.nbytes, 1) + 1
        options["row_group_size"] = min(rows, _MOST_GROUP_ROWS)
        # The numbers of embeddings seldom repeat, and a dictionary of them is slow to build.
        options["use_dictionary"] = [f.name for f in table.schema if not is_list_of_numbers(f)]
    parquet.write_table(table, file, **options)
