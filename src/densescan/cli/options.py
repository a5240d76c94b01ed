"""The options that commands share, and what they say about a file."""

import argparse
import csv
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from densescan.engine.transform import Transform
    from densescan.runtime.arrays import Array
    from densescan.tables.extract import Choice, Extract
    from densescan.tables.source import Reading, Source

Options = argparse.Namespace
_NAMING_COLUMNS = ("columns", "lat", "lon", "time", "by", "weight", "text", "truth")
TIME_HELP = "dates and times, or numbers; or two columns, as DATE,TIME"
_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
_USUAL_NAMES = ("x", "y", "lat", "lon", "latitude", "longitude")


def number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def output_path(text: str) -> Path:
    """The summary must know when it is not to share standard output."""
    return Path("-" if text == "/dev/stdout" else text)


def tell(*lines: str) -> None:
    """Remarks go to standard error, which leaves standard output to the results."""
    for line in lines:
        print(line, file=sys.stderr)


def add_file_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="CSV or other delimited text (also .gz), xlsx, Parquet, JSON Lines, GeoJSON, .npy, "
        "LAS or LAZ; - for standard input",
    )
    add = add_reading_options(parser).add_argument
    add("--where", metavar="CONDITION", help="use only these rows, as in 'z > 435'")
    add("--skip-invalid", action="store_true", help="skip rows with a bad cell, and do not stop")
    add("--sheet", metavar="NAME", help="of a workbook (default: the largest visible one)")


def add_reading_options(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("reading the input")
    add = group.add_argument
    add("--delimiter", choices=list(_DELIMITERS), help="of text (default: by the first lines)")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row has names")
    add(
        "--decimal",
        choices=["point", "comma"],
        help="the decimal mark, where 1,234 could be either",
    )
    add("--date-order", choices=["dmy", "mdy", "ymd"], help="where 03/04/2025 could be either")
    add("--encoding", metavar="NAME", help="of a text file, such as cp1250 or shift_jis")
    add("--time-unit", choices=["s", "ms", "us", "ns"], help="of times counted from 1970")
    return group


def add_density_options(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("clustering")
    add = group.add_argument
    add(
        "--min-samples",
        type=int,
        default=5,
        metavar="N",
        help="neighbours that make a point core, itself included (default 5)",
    )
    add("--metric", help="euclidean, cosine, manhattan, geo, ... (default: by the columns)")
    add(
        "--scale",
        choices=["standard", "robust"],
        help="divide columns by their standard deviation or interquartile range",
    )
    add("--pca", type=int, metavar="N", help="keep N principal components")
    add("--jobs", type=int, metavar="N", help="threads (default: all cores)")
    return group


def add_device_option(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--device", default="auto", help="cpu (the default), cuda or cuda:N")


def add_column_options(parser: argparse.ArgumentParser, sides: bool = True) -> None:
    add = parser.add_argument_group("columns").add_argument
    add(
        "--columns",
        metavar="A,B,...",
        help="the features, by name or position from 0; * is any text",
    )
    add("--lat", metavar="COLUMN", help="latitude in degrees")
    add("--lon", metavar="COLUMN", help="longitude in degrees")
    if sides:
        add("--time", metavar="COLUMN", help=TIME_HELP)
        add("--by", metavar="A,B,...", help="cluster each group of rows apart")


def add_output_options(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("output")
    group.add_argument(
        "-o",
        "--output",
        type=output_path,
        metavar="OUT",
        help="the input plus cluster and role, as .csv, .tsv, .parquet, .jsonl, .geojson, .las, "
        ".laz or .npy; - for standard output",
    )
    group.add_argument("--json", action="store_true", help="print the summary as JSON")
    return group


def as_list_option(names: Sequence[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue()


def reading_of(options: Options, saved_names: Sequence[str] | None = None) -> "Reading":
    from densescan.inputs.axis_names import folded
    from densescan.tables.columns import split_list
    from densescan.tables.source import Reading

    given = {name: value for name in _NAMING_COLUMNS if (value := getattr(options, name, None))}
    names = [name for listed in given.values() for name in split_list(listed)]
    if not given.keys() & {"columns", "lat", "text"}:
        names += saved_names or _USUAL_NAMES
    return Reading(
        encoding=options.encoding,
        sheet=getattr(options, "sheet", None),
        decimal={"point": ".", "comma": ","}.get(options.decimal),
        date_order=options.date_order,
        time_unit=options.time_unit,
        delimiter=_DELIMITERS.get(options.delimiter),
        header=options.header,
        names=frozenset(map(folded, names)),
    )


def tell_notes(notes: list[str]) -> None:
    """Each only once."""
    tell(*dict.fromkeys(notes))
    notes.clear()


def open_source(options: Options, reading: "Reading") -> "Source":
    from densescan.tables.formats import read_table

    source = read_table(options.file, reading)
    tell_notes(source.notes)
    return source


def check_column_options(options: Options) -> None:
    if (options.lat is None) != (options.lon is None) or (options.lat and options.columns):
        raise ValueError("Give both --lat and --lon, or --columns, but not a mixture.")
    if options.lat is not None and options.lat == options.lon:
        raise ValueError("--lat and --lon name the same column.")


def _choose_features(
    source: "Source", options: Options, reading: "Reading", metric: str
) -> list[str]:
    from densescan.inputs.axis_names import angle_named, names_longitude_first
    from densescan.tables import columns

    listed = None if options.columns is None else columns.find_columns(source, options.columns)
    if options.lat is not None:
        names = [columns.find_column(source, name) for name in (options.lat, options.lon)]
    elif metric not in ("geo", "haversine"):
        names = listed or columns.default_features(source)
    elif getattr(options, "metric", metric) and not any(
        map(angle_named, listed or source.table.column_names)
    ):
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
    source: "Source",
    options: Options,
    reading: "Reading",
    metric: str,
    dated: bool = False,
    names: Sequence[str] | None = None,
) -> "Choice":
    """For every command. `names` are the features, where a saved file has settled them."""
    from densescan.tables.columns import find_column, find_columns
    from densescan.tables.extract import Choice

    if names is None:
        features = _choose_features(source, options, reading, metric)
    else:
        features = [find_column(source, name) for name in names]
    weight, by = getattr(options, "weight", None), getattr(options, "by", None)
    time = find_columns(source, options.time) if options.time else []
    if len(time) > 2:
        raise ValueError("--time takes one column, or a date and a time of day.")
    return Choice(
        features=features,
        in_degrees=metric == "geo",
        weight=weight and find_column(source, weight),
        time=time,
        dated=dated,
        by=find_columns(source, by) if by else [],
        where=options.where,
        skip_invalid=options.skip_invalid,
    )


def extract_rows(source: "Source", choice: "Choice", reading: "Reading") -> "Extract":
    import pyarrow as pa

    from densescan.tables.extract import extract

    data = extract(source, choice, reading)
    pa.default_memory_pool().release_unused()
    tell_notes(source.notes)
    if not len(data.rows):
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in data.skipped.items())
        raise ValueError(f"{source.name} has no rows left to use: {reasons}.")
    return data


def stated_metric(options: Options) -> str | None:
    """None where only the file's columns can tell."""
    on_earth = options.lat is not None or isinstance(options.eps, str)
    plain = options.eps is not None or options.scale or options.pca is not None
    metric = options.metric or ("geo" if on_earth else "euclidean" if plain else None)
    if options.lat is not None and metric not in ("geo", "haversine"):
        raise ValueError(f"--lat and --lon do not go with --metric {metric}: use --columns.")
    if metric in ("geo", "haversine", "precomputed") and (options.scale or options.pca is not None):
        raise ValueError(f"--scale and --pca do not go with metric {metric}.")
    return metric


def read_features(options: Options) -> tuple["Extract", str]:
    """The rows to cluster, and their metric."""
    from densescan.tables.columns import find_columns, names_lat_lon

    metric, reading = stated_metric(options), reading_of(options)
    source = open_source(options, reading)
    if metric is None:
        listed = None if options.columns is None else find_columns(source, options.columns)
        metric = "geo" if names_lat_lon(source, listed) else "euclidean"
    dated = isinstance(getattr(options, "within", None), str)
    choice = choose_columns(source, options, reading, metric, dated)
    return extract_rows(source, choice, reading), metric


def transformed(options: Options, data: "Extract") -> tuple["Transform | None", "Array"]:
    from densescan.engine.transform import fit_transform

    if not options.scale and options.pca is None:
        return None, data.X
    transform = fit_transform(data.X, options.scale, options.pca)
    return transform, transform.apply(data.X)


def picture_endings(options: Options) -> tuple[str, ...]:
    """Refuses now, not after the work, if matplotlib is missing."""
    if not options.plot:
        return ()
    from densescan.plot.canvas import PICTURE_ENDINGS, matplotlib

    matplotlib("figure")
    return PICTURE_ENDINGS


def rounded(eps: float) -> float:
    """Short enough to be typed again, with the same result."""
    return float(f"{eps:.3g}")


def eps_option(eps: float, metric: str) -> str:
    return f"--eps {eps:.10g}{'m' * (metric == 'geo')}"
