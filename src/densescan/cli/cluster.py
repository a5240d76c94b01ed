"""`densescan cluster`: label the rows of a file."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from densescan.cli import options as shared
from densescan.cli.options import Options, number_or_text

if TYPE_CHECKING:
    from densescan.engine.clustering import Clustering
    from densescan.engine.settings import Settings
    from densescan.tables.extract import Extract

_SETTINGS = "eps min_samples weight by time within where scale pca min_cluster_size min_duration assign_noise"


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "cluster",
        help="find the clusters in a file",
        description="Find the clusters among a file's rows.",
        usage="densescan cluster FILE --eps EPS [options]",
        epilog="example: densescan cluster stations.csv --eps 5km --report map.html",
    )
    parser.set_defaults(run=run)
    add = parser.add_argument_group("clustering").add_argument
    add(
        "--eps",
        type=number_or_text,
        required=True,
        help="how close neighbours are: a length such as 500m, 2km or 1mi for latitude and "
        "longitude, or a number in the columns' units",
    )
    add(
        "--min-samples",
        type=int,
        default=5,
        metavar="N",
        help="neighbours that make a point core, itself included (default 5)",
    )
    add("--metric", help="euclidean (default), cosine, manhattan, geo, ...")
    add("--weight", metavar="COLUMN", help="what each row counts for")
    add(
        "--within",
        type=number_or_text,
        metavar="SPAN",
        help="how close in --time neighbours are, such as 30min",
    )
    add(
        "--scale",
        choices=["standard", "robust"],
        help="divide columns by their standard deviation or interquartile range",
    )
    add("--pca", type=int, metavar="N", help="keep N principal components")
    add("--min-cluster-size", type=int, metavar="N", help="smaller clusters become noise")
    add("--min-duration", type=number_or_text, metavar="SPAN", help="briefer clusters become noise")
    add("--assign-noise", action="store_true", help="noise takes its nearest core point's cluster")
    add("--jobs", type=int, metavar="N", help="threads (default: all cores)")
    shared.add_column_options(parser)
    add = shared.add_output_options(parser).add_argument
    add("--clusters", type=Path, metavar="FILE", help="a row per cluster; .geojson has outlines")
    add("--plot", type=Path, metavar="FILE", help="a picture, as .png, .svg or .pdf")
    add("--report", type=Path, metavar="FILE", help="an interactive .html page that works offline")
    add("--save", type=Path, metavar="MODEL", help="a model for `densescan predict`")
    shared.add_file_options(parser)


def _check(options: Options) -> "Settings":
    """Everything that can be refused before the file is read."""
    from densescan.cli.summary import check_streams
    from densescan.engine.settings import check_settings
    from densescan.inputs.parameters import duration
    from densescan.tables.write import ROW_ENDINGS, TABLE_ENDINGS, check_destinations

    shared.check_column_options(options)
    check_streams(options)
    on_earth = options.lat is not None or isinstance(options.eps, str)
    metric = options.metric or ("geo" if on_earth else "euclidean")
    if options.lat is not None and metric not in ("geo", "haversine"):
        raise ValueError(f"--lat and --lon do not go with --metric {metric}: use --columns.")
    if metric in ("geo", "haversine", "precomputed") and (options.scale or options.pca is not None):
        raise ValueError(
            f"--scale and --pca do not go with metric {metric}, whose columns have a meaning."
        )
    if (options.time is None) != (options.within is None) or (
        options.min_duration and not options.time
    ):
        raise ValueError("--time and --within go together, and --min-duration needs both.")
    for name in ("within", "min_duration"):
        if getattr(options, name) is not None:
            duration(f"--{name.replace('_', '-')}", getattr(options, name))
    pictures: tuple[str, ...] = ()
    if options.plot:
        from densescan.plot.canvas import PICTURE_ENDINGS, matplotlib

        pictures = matplotlib("figure") and PICTURE_ENDINGS
    if options.report:
        from densescan.report.page import check_available

        check_available()
    outputs = [
        (options.output, ROW_ENDINGS),
        (options.clusters, TABLE_ENDINGS),
        (options.plot, pictures),
    ]
    check_destinations(
        [options.file], [*outputs, (options.report, (".html", ".htm")), (options.save, ())]
    )
    return check_settings(
        eps=options.eps,
        min_samples=options.min_samples,
        metric=metric,
        n_jobs=options.jobs,
        time_eps=options.within,
        verbose=sys.stderr.isatty(),
    )


def _fit(options: Options, data: "Extract", settings: "Settings") -> "Clustering":
    from densescan.engine.fit import fit_dbscan
    from densescan.engine.prune import prune
    from densescan.engine.transform import fit_transform
    from densescan.inputs.parameters import duration

    transformed = options.scale or options.pca is not None
    transform = fit_transform(data.X, options.scale, options.pca) if transformed else None
    with data.naming_cells():
        X = transform.apply(data.X) if transform else data.X
        model = fit_dbscan(X, settings, data.weights, data.times, data.groups)
    model.transform = transform
    if options.min_cluster_size or options.min_duration:
        least = duration("--min-duration", options.min_duration) if options.min_duration else None
        model = prune(model, options.min_cluster_size, least)
    return model


def run(options: Options) -> None:
    settings = _check(options)

    from densescan.cli import summary
    from densescan.engine.predict import assign_noise
    from densescan.engine.saving import save_model
    from densescan.tables.clusters import cluster_table, write_clusters

    source, metric = shared.open_source(options), settings.metric.name
    data = shared.extract_rows(
        source, options, shared.choose_features(source, options, metric), metric
    )
    model = _fit(options, data, settings)
    labels = assign_noise(model) if options.assign_noise else model.labels
    table = cluster_table(data, model, labels)
    counts = summary.count_roles(data, labels, len(model.core_rows))
    lines, warnings = (
        summary.headlines(data, counts),
        list(summary.warnings_for(data, model.labels)),
    )
    given = {name: value for name in _SETTINGS.split() if (value := getattr(options, name))}
    given["metric"] = metric

    summary.write_output(options, data, labels, model.core_rows)
    if options.clusters:
        margin = 0 if model.transform else settings.eps / 4
        write_clusters(table, data, labels, margin, options.clusters)
    if options.save:
        choice = data.choice
        save_model(
            options.save, model, {"names": choice.features, "time": choice.time, "by": choice.by}
        )
    if options.plot or options.report:
        from densescan.cli import pictures

        X = (
            model.transform.apply(data.X)
            if model.transform and (options.pca or data.X.shape[1] > 3)
            else data.X
        )
        if options.plot:
            pictures.write_plot(options.plot, data, X, labels, metric)
        if options.report:
            content = {"lines": [*lines, *warnings], "settings": given}
            pictures.write_page(options.report, data, X, labels, table, content)
    summary.print_summary(options, lines, counts | {"settings": given}, warnings, table)
