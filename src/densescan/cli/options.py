"""The options that commands share, and the checks that need no file."""

import argparse
import sys
from pathlib import Path

from densescan.engine.parameters import DbscanParameters

Options = argparse.Namespace
TIME_HELP = "dates and times, or numbers; or two columns, as DATE,TIME"
DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}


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
    add("--delimiter", choices=list(DELIMITERS), help="of text (default: by the first lines)")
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
        default=DbscanParameters.min_samples,
        metavar="N",
        help="neighbours that make a point core, itself included (default %(default)s)",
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


def add_column_options(parser: argparse.ArgumentParser, constraints: bool = True) -> None:
    add = parser.add_argument_group("columns").add_argument
    add(
        "--columns",
        metavar="A,B,...",
        help="the features, by name or position from 0; * is any text",
    )
    add("--lat", metavar="COLUMN", help="latitude in degrees")
    add("--lon", metavar="COLUMN", help="longitude in degrees")
    if constraints:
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


def check_column_options(options: Options) -> None:
    if (options.lat is None) != (options.lon is None) or (options.lat and options.columns):
        raise ValueError("Give both --lat and --lon, or --columns, but not a mixture.")
    if options.lat is not None and options.lat == options.lon:
        raise ValueError("--lat and --lon name the same column.")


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
    return f"--eps {eps:.10g}{'m' if metric == 'geo' else ''}"
