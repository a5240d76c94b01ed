"""JSON Lines with long lists of numbers, which Arrow parses without a Python object for each.

The lists are then cut out of the lines, so that the other fields are read as in any other file.
"""

import json
import re
from typing import BinaryIO

import pyarrow as pa

from densescan.inputs.points import WIDEST_NARROW
from densescan.tables.parsing.lists import in_one_piece
from densescan.tables.text import MAX_LINE, Line

_BATCH_BYTES = 2**23
_BLOCK_BYTES = 2**21


def vector_fields(first_line: bytes) -> pa.Schema:
    """The members of the first object that are long lists of numbers."""
    record, fields = json.loads(first_line), []
    for name, value in record.items() if isinstance(record, dict) else ():
        if isinstance(value, list) and len(value) > WIDEST_NARROW:
            kinds = set(map(type, value))
            if kinds <= {int, float}:
                fields.append((name, pa.list_(pa.float64() if float in kinds else pa.int64())))
    return pa.schema(fields)


def _cutter(name: str) -> re.Pattern[bytes]:
    spellings = (json.dumps(name, ensure_ascii=escaped).encode() for escaped in (True, False))
    return re.compile(rb"([{,]\s*(?:%s)\s*:\s*)\[[^\]]*\]" % b"|".join(map(re.escape, spellings)))


def split_vectors(file: BinaryIO, fields: pa.Schema) -> tuple[pa.Table, list[Line]]:
    """The lists, and the lines with `true` in their place. Odd lines raise ValueError."""
    from pyarrow import json as arrow_json

    reading = arrow_json.ReadOptions(block_size=_BLOCK_BYTES)
    parsing = arrow_json.ParseOptions(fields, unexpected_field_behavior="ignore")
    cutters, tables, rests = list(map(_cutter, fields.names)), [], list[bytes]()
    n_cuts = 0
    while lines := file.readlines(_BATCH_BYTES):
        if max(map(len, lines)) >= MAX_LINE:
            raise ValueError("a line is too long")
        tables.append(arrow_json.read_json(pa.BufferReader(b"".join(lines)), reading, parsing))
        for cutter in cutters:
            cut = [cutter.subn(rb"\1true", line, 1) for line in lines]
            lines, n_cuts = [line for line, _ in cut], n_cuts + sum(count for _, count in cut)
        rests += lines
    table = pa.concat_tables(tables)
    if n_cuts != sum(len(cells) - cells.null_count for cells in table):
        raise ValueError("an inner object has a list of the same name")
    vectors = pa.table(list(map(in_one_piece, table)), fields.names)
    return vectors, [(number, rest.decode("utf-8-sig")) for number, rest in enumerate(rests, 1)]
