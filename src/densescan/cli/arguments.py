"""Declares every command's arguments. It imports nothing slow, so that `--help` is quick."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from densescan import __version__
from densescan.cli.options import DELIMITERS
from densescan.engine.parameters import DbscanParameters

_METHODS = ("dbscan", "hdbscan", "optics")
_TIME_HELP = "dates and times, or numbers; or two columns, as DATE,TIME"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"densescan: error: {message}. See `{self.prog} --help`.\n")


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _output_path(text: str) -> Path:
    """The summary must know when it is not to share standard output."""
    return Path("-" if text == "/dev/stdout" else text)


def _add_file_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="CSV or other delimited text (also .gz), xlsx, Parquet, JSON Lines, GeoJSON, .npy, "
        "LAS or LAZ; - for standard input",
    )
    add = _add_reading_options(parser).add_argument
    add("--where", metavar="CONDITION", help="use only these rows, as in 'z > 435'")
    add("--skip-invalid", action="store_true", help="skip rows with a bad cell, and do not stop")
    add("--sheet", metavar="NAME", help="of a workbook (default: the largest visible one)")


def _add_reading_options(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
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


def _add_density_options(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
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
    add(
        "--algorithm",
        choices=["auto", "brute", "ivf"],
        default="auto",
        help="ivf is approximate, and far quicker on many rows of embeddings; the others are exact",
    )
    add(
        "--recall",
        type=float,
        metavar="SHARE",
        help=f"of the neighbours that ivf should find (default {DbscanParameters.recall})",
    )
    add("--jobs", type=int, metavar="N", help="threads (default: all cores)")
    return group


def _add_device_option(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--device", default="auto", help="cpu (the default), cuda or cuda:N")


def _add_column_options(parser: argparse.ArgumentParser, constraints: bool = True) -> None:
    add = parser.add_argument_group("columns").add_argument
    add(
        "--columns",
        metavar="A,B,...",
        help="the features, by name or position from 0; * is any text",
    )
    add("--lat", metavar="COLUMN", help="latitude in degrees")
    add("--lon", metavar="COLUMN", help="longitude in degrees")
    if constraints:
        add("--time", metavar="COLUMN", help=_TIME_HELP)
        add("--by", metavar="A,B,...", help="cluster each group of rows apart")


def _add_output_options(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("output")
    group.add_argument(
        "-o",
        "--output",
        type=_output_path,
        metavar="OUT",
        help="the input plus cluster and role, as .csv, .tsv, .parquet, .jsonl, .geojson, .las, "
        ".laz or .npy; - for standard output",
    )
    group.add_argument("--json", action="store_true", help="print the summary as JSON")
    return group


def _add_dask_options(parser: Any) -> None:
    add = parser.add_argument_group("on Dask, from Parquet files to a folder").add_argument
    add("--scheduler", metavar="ADDRESS", help="of a running Dask cluster")
    add("--workers", type=int, metavar="N", help="start a local cluster")
    add("--memory-limit", metavar="SIZE", help="of each local worker, such as 2GB")


def _add_cluster(commands: Any) -> None:
    parser = commands.add_parser(
        "cluster",
        help="find the clusters in a file",
        description="Find the clusters among a file's rows.",
        usage="densescan cluster FILE [--eps EPS] [options]",
        epilog="example: densescan cluster stations.csv --eps 5km --report map.html",
    )
    group = _add_density_options(parser)
    add = group.add_argument
    add(
        "--eps",
        type=_number_or_text,
        help="how close neighbours are: a length such as 500m, 2km or 1mi for latitude and "
        "longitude, or a number in the columns' units (default: chosen, and printed)",
    )
    add("--method", choices=_METHODS, default="dbscan", help="(default dbscan)")
    add("--weight", metavar="COLUMN", help="what each row counts for")
    add(
        "--within",
        type=_number_or_text,
        metavar="SPAN",
        help="how close in --time neighbours are, such as 30min",
    )
    add("--min-cluster-size", type=int, metavar="N", help="smaller clusters become noise")
    add(
        "--min-duration", type=_number_or_text, metavar="SPAN", help="briefer clusters become noise"
    )
    add("--assign-noise", action="store_true", help="noise takes its nearest core point's cluster")
    _add_device_option(group)
    _add_column_options(parser)
    add = _add_output_options(parser).add_argument
    add(
        "--clusters",
        type=_output_path,
        metavar="FILE",
        help="a row per cluster; .geojson has outlines",
    )
    add("--plot", type=Path, metavar="FILE", help="a picture, as .png, .svg or .pdf")
    add("--report", type=Path, metavar="FILE", help="an interactive .html page that works offline")
    add("--save", type=Path, metavar="MODEL", help="a model for `densescan predict`")
    add("--keep-rows", action="store_true", help="the model keeps every row, not only core points")
    _add_file_options(parser)
    _add_dask_options(parser)


def _add_eps(commands: Any) -> None:
    parser = commands.add_parser(
        "eps",
        help="suggest an eps for a file",
        description="Suggest the eps whose clusters are most stable, and show what others give.",
        usage="densescan eps FILE [options]",
    )
    parser.set_defaults(eps=None, time=None, by=None)
    add = _add_density_options(parser).add_argument
    add(
        "--plot", type=Path, metavar="FILE", help="the k-distance curve and the sweep, as a picture"
    )
    add("--json", action="store_true", help="print the result as JSON")
    _add_column_options(parser, constraints=False)
    _add_file_options(parser)


def _add_predict(commands: Any) -> None:
    parser = commands.add_parser(
        "predict",
        help="label a file's rows by a saved model",
        description="Give each row the cluster of the model's nearest core point, if that is "
        "within eps. The columns, scaling and PCA are the model's, unless others are named.",
        usage="densescan predict MODEL FILE [options]",
    )
    parser.add_argument("model", type=Path, metavar="MODEL", help="from `cluster --save`")
    _add_device_option(parser)
    _add_file_options(parser)
    _add_column_options(parser)
    _add_output_options(parser)


def _add_stream(commands: Any) -> None:
    parser = commands.add_parser(
        "stream",
        help="cluster rows as they arrive",
        description="Read JSON Lines or CSV from standard input. Write each row's cluster, and "
        "what happens to the clusters, as JSON Lines.",
        usage="densescan stream --eps EPS [options]",
    )
    parser.set_defaults(scale=None, pca=None, where=None, skip_invalid=True)
    add = parser.add_argument_group("clustering").add_argument
    add("--eps", type=_number_or_text, help="how close neighbours are, such as 0.3 or 500m")
    add("--min-samples", type=int, metavar="N", help="neighbours that make a core (default 5)")
    add("--metric", help="euclidean, cosine, manhattan, geo, ... (default: by --eps)")
    add("--window", type=int, metavar="N", help="keep the newest N rows")
    add("--max-age", type=_number_or_text, metavar="SPAN", help="keep this span of --time, as 2h")
    add("--time", metavar="COLUMN", help=_TIME_HELP)
    add("--weight", metavar="COLUMN", help="what each row counts for")
    add("--batch", type=int, default=1, metavar="N", help="wait for N rows; quicker (default 1)")
    _add_column_options(parser, constraints=False)
    _add_reading_options(parser)
    add = parser.add_argument_group("checkpoints").add_argument
    add("--state", type=Path, metavar="FILE", help="resume from this file, and keep it current")
    add("--replay", action="store_true", help="the input starts over: skip the rows covered")
    add("--save-every", type=float, default=1, metavar="SECONDS", help="(default 1)")


def _add_stories(commands: Any) -> None:
    parser = commands.add_parser(
        "stories",
        help="group news articles into stories",
        description="Group articles by the event that they tell of.",
        usage="densescan stories FILE --text COLUMN [options]",
    )
    parser.set_defaults(by=None)
    add = parser.add_argument_group("stories").add_argument
    add("--text", metavar="COLUMN", required=True, help="the headlines")
    add("--time", metavar="COLUMN", help=_TIME_HELP)
    add("--within", type=_number_or_text, metavar="SPAN", help="the longest gap, such as 3d")
    add("--embeddings", type=Path, metavar="F.npy", help="a row for each row of FILE")
    add("--model", help="a hub id or a folder (default Xenova/all-MiniLM-L6-v2)")
    add("--threshold", type=float, help="the largest mean cosine distance of groups that merge")
    add("--eps", type=float, help="instead, join any two articles within this cosine distance")
    add("--min-cluster-size", type=int, default=2, metavar="N", help="of a story (default 2)")
    add("--truth", metavar="COLUMN", help="known stories, to score the result against")
    add = _add_output_options(parser).add_argument
    add("--clusters", type=_output_path, metavar="FILE", help="a row per story")
    add("--report", type=Path, metavar="FILE", help="a timeline, as .html")
    _add_file_options(parser)


def _add_dedupe(commands: Any) -> None:
    parser = commands.add_parser(
        "dedupe",
        help="drop the rows that repeat others",
        description="Drop each row that is within eps of an earlier row that is kept. Rows that "
        "are blank, skipped or outside --where are kept.",
        usage="densescan dedupe FILE --eps EPS [options]",
        epilog="example: densescan dedupe docs.parquet --columns vector --eps 0.05 -o kept.parquet",
    )
    parser.set_defaults(scale=None, pca=None, time=None, by=None)
    add = parser.add_argument_group("duplicates").add_argument
    add(
        "--eps",
        type=_number_or_text,
        required=True,
        help="how close duplicates are: a distance such as 0.05, or a length such as 50m for "
        "latitude and longitude",
    )
    add("--metric", help="(default: cosine for embeddings and text, else euclidean or geo)")
    add(
        "--against",
        type=Path,
        metavar="OTHER_FILE",
        help="compare the rows with this file's, and not with each other",
    )
    add("--text", metavar="COLUMN", help="embed these texts, and compare them")
    add("--model", help="for --text, a hub id or a folder (default Xenova/all-MiniLM-L6-v2)")
    add("--jobs", type=int, metavar="N", help="threads (default: all cores)")
    _add_column_options(parser, constraints=False)
    add = parser.add_argument_group("output").add_argument
    add(
        "-o",
        "--output",
        type=_output_path,
        metavar="OUT",
        help="the kept rows, as .csv, .tsv, .parquet, .jsonl, .geojson or .npy; - for standard "
        "output",
    )
    add("--all", action="store_true", help="write every row, plus duplicate_of and distance")
    add("--json", action="store_true", help="print the summary as JSON")
    _add_file_options(parser)


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="densescan", description="Exact density clustering of a file's rows.")
    parser.add_argument("--version", action="version", version=f"densescan {__version__}")
    commands = parser.add_subparsers(
        title="commands", metavar="COMMAND", dest="command", required=True
    )
    for add in (_add_cluster, _add_eps, _add_predict, _add_stream, _add_stories, _add_dedupe):
        add(commands)
    return parser
