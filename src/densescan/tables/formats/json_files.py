"""JSON Lines and GeoJSON. Objects that came from JSON go back as they were."""

import functools
import io
import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import compute

from densescan.tables.formats.json_vectors import split_vectors, vector_fields
from densescan.tables.layout.grid import column_of
from densescan.tables.parsing.cells import plain
from densescan.tables.parsing.lists import is_list_of_numbers
from densescan.tables.source import Output, Reading, Source, unused_names
from densescan.tables.text import MAX_LINE, TOO_LONG, File, find_encoding, numbered_lines

Record = dict[str, Any]
_BATCH_BYTES = 2**21


def _table(records: list[Record], also: Iterable[str] = ()) -> pa.Table:
    names = dict.fromkeys(name for record in (*records, also) for name in record)
    return pa.table({name: column_of([record.get(name) for record in records]) for name in names})


def json_rows(name: str, lines: Iterable[tuple[int, str]], columns: Iterable[str] = ()) -> Source:
    """A row for each line that is not blank. The `columns` are there even if no line has them."""
    records: list[Record] = []
    objects, numbers, flaws, decode = [], [], {}, json.JSONDecoder().raw_decode
    for number, whole in lines:
        if line := whole.strip():
            try:
                record, end = decode(line)
                if end < len(line):
                    flaws[len(records)] = f"goes on after its JSON, with {line[end:][:20]!r}"
                elif not isinstance(record, dict):
                    flaws[len(records)] = 'is not an object such as {"x": 1, "y": 2}'
            except (ValueError, RecursionError) as error:
                reason = f"is not JSON ({getattr(error, 'msg', error)})"
                flaws[len(records)] = TOO_LONG if len(whole) == MAX_LINE else reason
            records.append({} if len(records) in flaws else record)
            objects.append(line)
            numbers.append(number)
    table = _table(records, columns)
    return Source(
        name, table, lambda row: f"line {numbers[row]}", flaws=flaws, objects=lambda: objects
    )


def _read_with_vectors(file: File) -> Source | None:
    """None unless it is UTF-8 with long lists and nothing odd, which `json_rows` would name."""
    stamp = file.stamp()
    try:
        with file.open() as data:
            if not (fields := vector_fields(data.readline(MAX_LINE))):
                return None
            data.seek(0)
            vectors, rests = split_vectors(data, fields)
    except (ValueError, RecursionError):
        return None
    source = json_rows(file.name, rests)
    if source.flaws or source.n_rows != len(vectors):
        return None
    table = source.table
    for name in fields.names:
        cut = table[name]
        if cut.type != pa.bool_() or not cut.is_null().equals(vectors[name].is_null()):
            return None
        table = table.set_column(source.names.index(name), name, vectors[name])

    def objects() -> Iterator[str]:
        """Read again, because the text is larger than the numbers."""
        if file.stamp() != stamp:
            raise OSError(f"{file.name} has changed since it was read, so its labels may not fit.")
        with file.open() as data:
            yield from filter(None, (line.decode("utf-8-sig").strip() for line in data))

    return replace(source, cells=table, objects=objects)


def read_json_lines(file: File, reading: Reading) -> Source:
    if reading.encoding is None and (source := _read_with_vectors(file)):
        return source
    encoding, notes = find_encoding(data := file.read(), reading.encoding)
    source = json_rows(file.name, numbered_lines(io.BytesIO(data), encoding))
    for row, flaw in source.flaws.items():
        raise ValueError(f"{source.place(row)} {flaw}")
    return replace(source, notes=notes)


def _position(geometry: Any) -> list[Any] | None:
    """Empty for a feature with no position, and None for one that is not a point."""
    if geometry is None:
        return []
    position = geometry.get("coordinates") if isinstance(geometry, dict) else None
    if isinstance(position, list) and geometry.get("type") == "MultiPoint" and len(position) == 1:
        return _position({"type": "Point", "coordinates": position[0]})
    return position if isinstance(position, list) and geometry.get("type") == "Point" else None


def _read_features(file: File, notes: list[str], collection: Record) -> Source:
    features = collection["features"]
    records = [feature.get("properties") or {} for feature in features]
    positions = [_position(feature.get("geometry")) for feature in features]
    own = {}
    if any("id" in feature for feature in features):
        own["id"] = [feature.get("id") for feature in features]
    for axis, name in enumerate(("longitude", "latitude", "height")):
        if any(len(position or ()) > axis for position in positions):
            own[name] = [at[axis] if at and len(at) > axis else None for at in positions]
    table = _table(records)
    names = dict(zip(own, unused_names(table.column_names, *own), strict=True))
    columns = [*table.columns, *map(column_of, own.values())]
    has_points = "latitude" in own
    others = (row for row, position in enumerate(positions) if position is None and has_points)
    return Source(
        file.name,
        pa.table(columns, [*table.column_names, *names.values()]),
        lambda row: f"feature {row + 1}",
        notes,
        lat_lon=[names["latitude"], names["longitude"]] if has_points else None,
        flaws=dict.fromkeys(others, "is not a Point"),
        collection=collection,
    )


def read_json(file: File, reading: Reading) -> Source:
    """A FeatureCollection, an array of objects, or JSON Lines under another name."""
    encoding, notes = find_encoding(data := file.read(), reading.encoding)
    try:
        document = json.loads(data.decode(encoding).removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return read_json_lines(file, reading)
        raise ValueError(f"line {error.lineno} is not JSON ({error.msg})") from None
    if isinstance(document, dict) and "type" not in document and "features" not in document:
        if len(document) > 1 and all(isinstance(each, list | dict) for each in document.values()):
            raise ValueError(
                "it has no object for each row. Write an array of objects, as pandas does with "
                "orient='records', or JSON Lines"
            )
        return read_json_lines(file, reading)
    items = document.get("features") if isinstance(document, dict) else document
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError("it is neither a GeoJSON FeatureCollection nor an array of objects")
    if isinstance(document, list):
        source = Source(file.name, _table(items), lambda row: f"object {row + 1}", notes)
        return replace(source, objects=lambda: map(to_json, items))
    if not all(isinstance(item.get("properties") or {}, dict) for item in items):
        raise ValueError("a feature's properties are not an object")
    return _read_features(file, notes, document)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, bytes):
        return value.hex()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


to_json = json.JSONEncoder(ensure_ascii=False, default=_plain).encode


def rows_at_once(table: Any, most: int) -> int:
    """How many rows to write at a time. As text or objects, lists of numbers grow tenfold."""
    size = sum(cells.nbytes for cells in table.columns if is_list_of_numbers(cells))
    return min(len(table) * _BATCH_BYTES // size + 1, most) if size else most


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
    for batch in pa.table(columns, names).to_batches(rows_at_once(table, 2**14)):
        yield from batch.to_pylist()


def as_flat(cells: Any) -> Any:
    """Lists, structs and bytes as text, for formats that have no such cells."""
    kind = (cells := plain(cells)).type
    if pa.types.is_nested(kind) or "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType):
        texts = (None if cell is None else to_json(cell).strip('"') for cell in cells.to_pylist())
        flat = pa.array(texts, pa.string())
        return pa.chunked_array([flat]) if isinstance(cells, pa.ChunkedArray) else flat
    return cells


def _objects(output: Output) -> Iterator[str]:
    """Each row as JSON. One that came as JSON keeps its text, and gets the added members."""
    if not (output.source and output.source.objects):
        yield from map(to_json, records_of(output.table))
        return
    if output.kept is not None:
        yield from itertools.compress(output.source.objects(), output.kept)
        return
    added = output.table.select(output.table.column_names[-2:]).to_pydict()
    members = functools.lru_cache(2**16)(
        lambda *values: to_json(dict(zip(added, values, strict=True)))[1:]
    )
    for text, rest in zip(output.source.objects(), map(members, *added.values()), strict=True):
        start = text[:-1].rstrip()
        yield f"{start}{'' if start == '{' else ', '}{rest}"


def write_json_lines(output: Output, file: BinaryIO) -> None:
    file.writelines(f"{text}\n".encode(errors="backslashreplace") for text in _objects(output))


def feature(geometry: Record | None, properties: Record) -> Record:
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def write_geojson(output: Output, file: BinaryIO) -> None:
    table, source, _, positions, kept = output
    if source and source.collection and kept is not None:
        features: Iterable[Record] = itertools.compress(source.collection["features"], kept)
        write_features(features, file, source.collection)
        return
    if source and source.collection:
        added = records_of(table.select(table.column_names[-2:]))
        pairs = zip(source.collection["features"], added, strict=True)
        features = (old | {"properties": (old.get("properties") or {}) | new} for old, new in pairs)
        write_features(features, file, source.collection)
        return
    if positions.shape[1] not in (2, 3):
        raise ValueError("GeoJSON needs 2 or 3 coordinates")
    records = map(json.loads, _objects(output)) if source and source.objects else records_of(table)
    points = (
        {"type": "Point", "coordinates": position.tolist()} if known else None
        for position, known in zip(positions, ~np.isnan(positions.sum(axis=1)), strict=True)
    )
    write_features(map(feature, points, records), file)


def write_features(
    features: Iterable[Record], file: BinaryIO, collection: Record | None = None
) -> None:
    members = {"type": "FeatureCollection", **(collection or {})}
    members.pop("features", None)
    file.write(to_json(members)[:-1].encode() + b', "features": [')
    for number, each in enumerate(features):
        file.write(f"{',' if number else ''}\n{to_json(each)}".encode(errors="backslashreplace"))
    file.write(b"\n]}\n")
