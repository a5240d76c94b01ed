"""From a command's options to its rows: opens the file, chooses the columns, and parses them."""

import csv
import io
from collections.abc import Sequence

import pyarrow as pa

from densescan.cli.options import DELIMITERS, Options, stated_metric, tell
from densescan.engine.transform import Transform, fit_transform
from densescan.inputs.axis_names import angle_named, folded, names_longitude_first
from densescan.runtime.arrays import Array
from densescan.tables import columns
from densescan.tables.extract import Choice, Extract, extract
from densescan.tables.formats.catalogue import read_table
from densescan.tables.source import Reading, Source

_NAMING_COLUMNS = ("columns", "lat", "lon", "time", "by", "weight", "text", "truth")
_USUAL_NAMES = ("x", "y", "lat", "lon", "latitude", "longitude")


def as_list_option(names: Sequence[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue()


def reading_of(options: Options, saved_names: Sequence[str] | None = None) -> Reading:
    given = {name: value for name in _NAMING_COLUMNS if (value := getattr(options, name, None))}
    names = [name for listed in given.values() for name in columns.split_list(listed)]
    if not given.keys() & {"columns", "lat", "text"}:
        names += saved_names or _USUAL_NAMES
    return Reading(
        encoding=options.encoding,
        sheet=getattr(options, "sheet", None),
        decimal={"point": ".", "comma": ","}.get(options.decimal),
        date_order=options.date_order,
        time_unit=options.time_unit,
        delimiter=DELIMITERS.get(options.delimiter),
        header=options.header,
        names=frozenset(map(folded, names)),
    )


def tell_notes(notes: list[str]) -> None:
    """Each only once."""
    tell(*dict.fromkeys(notes))
    notes.clear()


def open_source(options: Options, reading: Reading) -> Source:
    source = read_table(options.file, reading)
    tell_notes(source.notes)
    return source


def _choose_features(source: Source, options: Options, reading: Reading, metric: str) -> list[str]:
    listed = None if options.columns is None else columns.find_columns(source, options.columns)
    if options.lat is not None:
        names = [columns.find_column(source, name) for name in (options.lat, options.lon)]
    elif metric not in ("geo", "haversine"):
        names = listed or columns.default_features(source)
    elif getattr(options, "metric", metric) and not any(map(angle_named, listed or source.names)):
        names = listed or source.default_columns or columns.find_lat_lon(source, reading)
        names = names[::-1] if names_longitude_first(names, metric) else names
    else:
        names = columns.find_lat_lon(source, reading, listed)
    if metric in ("geo", "haversine") and len(set(names)) != 2:
        raise ValueError(
            f"Metric {metric} takes 2 columns, latitude then longitude, not {len(set(names))}."
        )
    if metric == "geo":
        columns.check_not_swapped(source, names[0], names[1], reading)
    return names


def choose_columns(
    source: Source,
    options: Options,
    reading: Reading,
    metric: str,
    dated: bool = False,
    names: Sequence[str] | None = None,
) -> Choice:
    """For every command. `names` are the features, where a saved file has settled them."""
    if names is None:
        features = _choose_features(source, options, reading, metric)
    else:
        features = [columns.find_column(source, name) for name in names]
    weight, by = getattr(options, "weight", None), getattr(options, "by", None)
    time = columns.find_columns(source, options.time) if options.time else []
    if len(time) > 2:
        raise ValueError("--time takes one column, or a date and a time of day.")
    return Choice(
        features=features,
        in_degrees=metric == "geo",
        weight=weight and columns.find_column(source, weight),
        time=time,
        dated=dated,
        by=columns.find_columns(source, by) if by else [],
        where=options.where,
        skip_invalid=options.skip_invalid,
    )


def extract_rows(source: Source, choice: Choice, reading: Reading) -> Extract:
    data = extract(source, choice, reading)
    pa.default_memory_pool().release_unused()
    tell_notes(source.notes)
    if not len(data.rows):
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in data.skipped.items())
        raise ValueError(f"{source.name} has no rows left to use: {reasons}.")
    return data


def read_features(options: Options) -> tuple[Extract, str]:
    """The rows to cluster, and their metric."""
    metric, reading = stated_metric(options), reading_of(options)
    source = open_source(options, reading)
    if metric is None:
        listed = None if options.columns is None else columns.find_columns(source, options.columns)
        metric = "geo" if columns.names_lat_lon(source, listed) else "euclidean"
    dated = isinstance(getattr(options, "within", None), str)
    choice = choose_columns(source, options, reading, metric, dated)
    return extract_rows(source, choice, reading), metric


def transformed(options: Options, data: Extract) -> tuple[Transform | None, Array]:
    if not options.scale and options.pca is None:
        return None, data.X
    transform = fit_transform(data.X, options.scale, options.pca)
    return transform, transform.apply(data.X)
