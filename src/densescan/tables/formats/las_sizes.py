"""Checks the sizes that a LAS or LAZ file states against the file's own.

laspy trusts them and can loop for hours. Its decompressor allocates them, and ends the process.
"""

import io
from typing import Any

_RECORD_HEADER_BYTES = 54
_POINTS_PER_COMPRESSED_BYTE = 1000  # Several times what identical points reach.
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # By point format; each extra byte adds one.


def _number(data: bytes, at: int, size: int = 4) -> int:
    return int.from_bytes(data[at : at + size], "little", signed=size == 8)


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"its {what} cannot be right")


def check_records(data: bytes) -> None:
    """Before the header is parsed."""
    extended = _number(data, 243) if _number(data, 25, 1) >= 4 else 0
    count = _number(data, 100) + extended if data.startswith(b"LASF") else 0
    _require(count * _RECORD_HEADER_BYTES <= len(data), "number of records")


def count_chunks(data: bytes, header: Any) -> int:
    """Of compressed points, or 0. Everything that reading the points relies on is checked."""
    points, start = header.point_format, header.offset_to_point_data
    if not header.are_points_compressed or header.point_count == 0:
        _require(header.point_count * points.size <= len(data), "number of points")
        return 0
    import lazrs

    _require(header.point_count <= len(data) * _POINTS_PER_COMPRESSED_BYTE, "number of points")
    record = header.vlrs[header.vlrs.index("LasZipVlr")].record_data
    usual = lazrs.LazVlr.new_for_compression(points.id, points.num_extra_bytes).record_data()
    # Each item is a type, a size and a version. The first two follow from the point format.
    items = [[_number(each, at) for at in range(34, len(each), 6)] for each in (record, usual)]
    _require(items[0] == items[1] and record[32:34] == usual[32:34], "list of fields")
    if _number(record, 0, 2) == 1:  # The oldest scheme has no chunks.
        _require(points.id not in _LAYERS, "scheme of compression")
        return 1
    table = _number(data, start, 8)
    table = table if table > start else _number(data, len(data) - 8, 8)  # Written to a pipe.
    _require(start < table and _number(data, table + 4) <= len(data), "table of chunks")
    file = io.BytesIO(data)
    file.seek(start)
    chunks, at = lazrs.read_chunk_table(file, lazrs.LazVlr(record)), start + 8
    n_layers = _LAYERS[points.id] + points.num_extra_bytes if points.id in _LAYERS else 0
    for count, size in chunks:
        _require(count <= header.point_count or len(chunks) == 1, "size of a chunk")
        layers = (_number(data, at + points.size + 4 * (1 + layer)) for layer in range(n_layers))
        _require(at + size <= table and (size == 0 or sum(layers) <= size), "size of a chunk")
        at += size
    _require(sum(count for count, _ in chunks) >= header.point_count, "number of points")
    return len(chunks)
