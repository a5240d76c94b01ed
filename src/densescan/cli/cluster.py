"""`densescan cluster`: label the rows of a file."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from densescan.engine.clustering import Clustering

_LARGEST_SHOWN = 10


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "cluster",
        help="find the clusters in a file",
        description="Find the clusters among a file's rows with DBSCAN.",
        epilog="example: densescan cluster stops.csv --lat lat --lon lon --eps 500m -o out.csv",
    )
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a .csv, .parquet or .npy file")
    add(
        "--columns",
        metavar="X,Y,...",
        help="the columns to cluster by (.npy: 0,1,...; default all)",
    )
    add("--lat", metavar="COLUMN", help="latitude in degrees")
    add("--lon", metavar="COLUMN", help="longitude in degrees")
    add(
        "--eps",
        type=_number_or_text,
        required=True,
        help="how close neighbours are: in the columns' units, or a length such as 500m, 2km, 1mi",
    )
    add(
        "--min-samples",
        type=int,
        default=5,
        metavar="N",
        help="neighbours that make a point core, itself included (default 5)",
    )
    add("--metric", help="euclidean (default), cosine, haversine, or geo (default with --lat)")
    add("--jobs", type=int, metavar="N", help="threads (default: all cores)")
    add("-o", "--output", type=Path, metavar="OUT", help="write the input plus cluster and role")


def _chosen_columns(options: argparse.Namespace) -> list[str] | None:
    if options.lat is None and options.lon is None:
        return None if options.columns is None else options.columns.split(",")
    if options.lat is None or options.lon is None or options.columns is not None:
        raise ValueError("Give both --lat and --lon, or --columns, but not a mixture.")
    if options.metric not in (None, "geo", "haversine"):
        raise ValueError(
            f"--lat and --lon do not go with --metric {options.metric}: use --columns."
        )
    return [options.lat, options.lon]


def _print_summary(clustering: "Clustering") -> None:
    import numpy as np

    counts = np.bincount(clustering.labels + 1)
    n_rows, noise, sizes = len(clustering.labels), counts[0], counts[1:]
    core = len(clustering.core_rows)
    print(f"{len(sizes):,} cluster{'' if len(sizes) == 1 else 's'} in {n_rows:,} rows")
    print(
        f"{core:,} core, {n_rows - core - noise:,} border, {noise:,} noise ({noise / n_rows:.1%})"
    )
    if len(sizes):
        print(f"\n{'cluster':>9} {'rows':>11} {'share':>7}")
    for label in np.argsort(-sizes, kind="stable")[:_LARGEST_SHOWN]:
        print(f"{label:>9} {sizes[label]:>11,} {sizes[label] / n_rows:>7.1%}")
    if len(sizes) > _LARGEST_SHOWN:
        print(f"and {len(sizes) - _LARGEST_SHOWN:,} more")


def run(options: argparse.Namespace) -> None:
    from densescan.engine.fit import fit_dbscan
    from densescan.engine.settings import check_settings
    from densescan.tables.columns import features, naming_cells
    from densescan.tables.read import read_table
    from densescan.tables.write import check_destination, write_labelled

    names = _chosen_columns(options)
    on_earth = options.lat is not None
    metric = options.metric or ("geo" if on_earth else "euclidean")
    settings = check_settings(
        eps=options.eps, min_samples=options.min_samples, metric=metric, n_jobs=options.jobs
    )
    if options.output:
        check_destination(options.output, options.file)
    source = read_table(options.file)
    X, names = features(source, names)
    with naming_cells(source, names):
        clustering = fit_dbscan(X, settings)
    if options.output:
        write_labelled(source, clustering, options.output)
    _print_summary(clustering)
