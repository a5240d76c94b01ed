"""JSON Lines and GeoJSON. Objects that came from JSON go back as they were."""

import functools
import json
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import compute

from densescan.runtime.arrays import Array
from densescan.tables.grid import column_of
from densescan.tables.source import Source, unused_names
from densescan.tables.text import Text

Record = dict[str, Any]


def _table(records: list[Record]) -> pa.Table:
    names = dict.fromkeys(name for record in records for name in record)
    return pa.table({name: column_of([record.get(name) for record in records]) for name in names})


def read_json_lines(text: Text) -> Source:
    records, objects, numbers, decode = [], [], [], json.JSONDecoder().raw_decode
    for number, line in enumerate(map(str.strip, text.lines()), 1):
        if line:
            try:
                record, end = decode(line)
            except json.JSONDecodeError as error:
                raise ValueError(f"line {number} is not JSON ({error.msg})") from None
            if end < len(line):
                raise ValueError(f"line {number} goes on after its JSON, with {line[end:][:20]!r}")
            if not isinstance(record, dict):
                raise ValueError(f'line {number} is not an object such as {{"x": 1, "y": 2}}')
            records.append(record)
            objects.append(line)
            numbers.append(number)
    return Source(
        text.name,
        _table(records),
        lambda row: f"line {numbers[row]}",
        text.notes,
        objects=lambda: objects,
    )


def _position(geometry: Any) -> list[Any] | None:
    """Empty for a feature with no position, and None for one that is not a point."""
    if geometry is None:
        return []
    position = geometry.get("coordinates") if isinstance(geometry, dict) else None
    if isinstance(position, list) and geometry.get("type") == "MultiPoint" and len(position) == 1:
        return _position({"type": "Point", "coordinates": position[0]})
    return position if isinstance(position, list) and geometry.get("type") == "Point" else None


def _read_features(text: Text, collection: Record) -> Source:
    features = collection["features"]
    records = [feature.get("properties") or {} for feature in features]
    positions = [_position(feature.get("geometry")) for feature in features]
    own = {}
    if any("id" in feature for feature in features):
        own["id"] = [feature.get("id") for feature in features]
    for axis, name in enumerate(("longitude", "latitude", "height")):
        if any(len(position or ()) > axis for position in positions):
            own[name] = [(position or [])[axis : axis + 1] for position in positions]
            own[name] = [cell[0] if cell else None for cell in own[name]]
    table = _table(records)
    names = dict(zip(own, unused_names(table.column_names, *own), strict=True))
    columns = [*table.columns, *map(column_of, own.values())]
    has_points = "latitude" in own
    others = (row for row, position in enumerate(positions) if position is None and has_points)
    return Source(
        text.name,
        pa.table(columns, [*table.column_names, *names.values()]),
        lambda row: f"feature {row + 1}",
        text.notes,
        lat_lon=[names["latitude"], names["longitude"]] if has_points else None,
        flaws=dict.fromkeys(others, "is not a Point"),
        collection=collection,
    )


def read_json(text: Text) -> Source:
    """A FeatureCollection, an array of objects, or JSON Lines under another name."""
    try:
        document = json.loads("".join(text.lines()))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return read_json_lines(text)
        raise ValueError(f"line {error.lineno} is not JSON ({error.msg})") from None
    if isinstance(document, dict) and "type" not in document and "features" not in document:
        return read_json_lines(text)
    items = document.get("features") if isinstance(document, dict) else document
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError("it is neither a GeoJSON FeatureCollection nor an array of objects")
    if isinstance(document, list):
        return Source(
            text.name,
            _table(items),
            lambda row: f"object {row + 1}",
            text.notes,
            objects=lambda: map(to_json, items),
        )
    if not all(isinstance(item.get("properties") or {}, dict) for item in items):
        raise ValueError("a feature's properties are not an object")
    return _read_features(text, document)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, bytes):
        return value.hex()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


to_json = json.JSONEncoder(ensure_ascii=False, default=_plain).encode


def records_of(table: pa.Table) -> Iterator[Record]:
    columns = []
    for cells in table.columns:
        if pa.types.is_floating(cells.type):  # JSON has no NaN.
            cells = cells.cast(pa.float64())
            cells = compute.if_else(compute.is_finite(cells), cells, None)
        elif getattr(cells.type, "unit", None) == "ns":  # Python's datetimes would round it.
            cells = cells.cast(pa.string())
        columns.append(cells)
    names = table.column_names
    names = names if len(set(names)) == len(names) else unused_names([], *names)
    for batch in pa.table(columns, names).to_batches(2**14):
        yield from batch.to_pylist()


def extended(objects: Iterable[str], added: pa.Table) -> Iterator[str]:
    """The text of objects, each with its row of `added` as further members."""

    @functools.cache
    def members(*values: object) -> str:
        return to_json(dict(zip(added.column_names, values, strict=True)))[1:]

    for text, rest in zip(objects, map(members, *added.to_pydict().values()), strict=True):
        start = text[:-1].rstrip()
        yield f"{start}{'' if start == '{' else ', '}{rest}"


def write_json_lines(objects: Iterable[str], file: BinaryIO) -> None:
    file.writelines(f"{text}\n".encode(errors="backslashreplace") for text in objects)


def point_features(records: Iterable[Record], positions: Array) -> Iterator[Record]:
    """A position with a NaN gives a feature without geometry."""
    for record, position, known in zip(
        records, positions, ~np.isnan(positions.sum(axis=1)), strict=True
    ):
        geometry = {"type": "Point", "coordinates": position.tolist()} if known else None
        yield {"type": "Feature", "geometry": geometry, "properties": record}


def write_features(
    features: Iterable[Record], file: BinaryIO, collection: Record | None = None
) -> None:
    members = {"type": "FeatureCollection", **(collection or {})}
    members.pop("features", None)
    file.write(to_json(members)[:-1].encode() + b', "features": [')
    for number, feature in enumerate(features):
        file.write(f"{',' if number else ''}\n{to_json(feature)}".encode(errors="backslashreplace"))
    file.write(b"\n]}\n")
