"""`densescan cluster`: label the rows of a file."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from densescan.cli import distributed
from densescan.cli import options as shared
from densescan.cli.options import Options, number_or_text

if TYPE_CHECKING:
    from densescan.engine.clustering import Clustering
    from densescan.tables.extract import Extract

_SETTINGS = (
    "method eps min_samples weight by time within where scale pca min_cluster_size min_duration "
    "assign_noise"
)
_UNSUPPORTED = {
    "dbscan": (),
    "hdbscan": ("weight", "time", "by"),
    "optics": ("weight", "time", "by", "save"),
}


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "cluster",
        help="find the clusters in a file",
        description="Find the clusters among a file's rows.",
        usage="densescan cluster FILE [--eps EPS] [options]",
        epilog="example: densescan cluster stations.csv --eps 5km --report map.html",
    )
    parser.set_defaults(run=run)
    group = shared.add_density_options(parser)
    add = group.add_argument
    add(
        "--eps",
        type=number_or_text,
        help="how close neighbours are: a length such as 500m, 2km or 1mi for latitude and "
        "longitude, or a number in the columns' units (default: chosen, and printed)",
    )
    add("--method", choices=list(_UNSUPPORTED), default="dbscan", help="(default dbscan)")
    add("--weight", metavar="COLUMN", help="what each row counts for")
    add(
        "--within",
        type=number_or_text,
        metavar="SPAN",
        help="how close in --time neighbours are, such as 30min",
    )
    add("--min-cluster-size", type=int, metavar="N", help="smaller clusters become noise")
    add("--min-duration", type=number_or_text, metavar="SPAN", help="briefer clusters become noise")
    add("--assign-noise", action="store_true", help="noise takes its nearest core point's cluster")
    shared.add_device_option(group)
    shared.add_column_options(parser)
    add = shared.add_output_options(parser).add_argument
    add(
        "--clusters",
        type=shared.output_path,
        metavar="FILE",
        help="a row per cluster; .geojson has outlines",
    )
    add("--plot", type=Path, metavar="FILE", help="a picture, as .png, .svg or .pdf")
    add("--report", type=Path, metavar="FILE", help="an interactive .html page that works offline")
    add("--save", type=Path, metavar="MODEL", help="a model for `densescan predict`")
    add("--keep-rows", action="store_true", help="the model keeps every row, not only core points")
    shared.add_file_options(parser)
    distributed.add_options(parser)


def _check(options: Options) -> None:
    """Everything that can be refused before the file is read."""
    from densescan.cli.summary import check_streams
    from densescan.engine.choose_device import gpu_engine
    from densescan.engine.settings import check_settings
    from densescan.inputs.parameters import duration
    from densescan.tables.formats import ROW_ENDINGS, TABLE_ENDINGS
    from densescan.tables.write import check_destinations

    options.eps = None if options.eps == "auto" else options.eps
    shared.check_column_options(options)
    check_streams(options)
    if (options.time is None) != (options.within is None) or (
        options.min_duration and not options.time
    ):
        raise ValueError("--time and --within go together, and --min-duration needs both.")
    if options.keep_rows and not options.save:
        raise ValueError("--keep-rows needs --save.")
    for name in ("within", "min_duration"):
        if getattr(options, name) is not None:
            duration(f"--{name.replace('_', '-')}", getattr(options, name))
    for name in _UNSUPPORTED[options.method]:
        if getattr(options, name):
            raise ValueError(f"--{name} does not go with --method {options.method}.")
    if options.eps is None and (options.weight or options.time or options.by):
        raise ValueError("With --weight, --time or --by, eps cannot be chosen for you. Give --eps.")
    if options.report:
        from densescan.report.page import check_available

        check_available()
    outputs = [(options.output, ROW_ENDINGS), (options.clusters, TABLE_ENDINGS), (options.save, ())]
    outputs += [
        (options.plot, shared.picture_endings(options)),
        (options.report, (".html", ".htm")),
    ]
    check_destinations([options.file], outputs)
    metric = shared.stated_metric(options) or "euclidean"
    eps = 1 if options.eps is None else options.eps
    settings = check_settings(
        eps=eps, min_samples=options.min_samples, metric=metric, n_jobs=options.jobs
    )
    if options.device != "cpu":
        if options.method != "dbscan":
            raise ValueError(
                f"--device {options.device} does not go with --method {options.method}."
            )
        if options.time or options.by:
            raise ValueError(f"--device {options.device} does not go with --time or --by.")
        gpu_engine(settings, None, None, None).check_available(options.device)


def _fit_dbscan(options: Options, data: "Extract", X: Any, common: dict[str, Any]) -> "Clustering":
    from densescan.engine.fit import fit_dbscan
    from densescan.engine.prune import prune
    from densescan.engine.settings import check_settings
    from densescan.engine.sweep import suggest_eps
    from densescan.inputs.parameters import duration

    eps = shared.rounded(suggest_eps(X, **common)) if options.eps is None else options.eps
    settings = check_settings(eps=eps, time_eps=options.within, **common)
    model = fit_dbscan(X, settings, data.weights, data.times, data.groups, options.device)
    if options.min_cluster_size or options.min_duration:
        least = duration("--min-duration", options.min_duration) if options.min_duration else None
        model = prune(model, options.min_cluster_size, least)
    return model


def _fit(options: Options, data: "Extract", X: Any, metric: str) -> "Clustering":
    from densescan.engine.hdbscan import fit_hdbscan
    from densescan.engine.optics import fit_optics

    common = {
        "min_samples": options.min_samples,
        "metric": metric,
        "n_jobs": options.jobs,
        "verbose": sys.stderr.isatty(),
    }
    if options.method == "dbscan":
        return _fit_dbscan(options, data, X, common)
    common["min_cluster_size"] = options.min_cluster_size or max(options.min_samples, 2)
    if options.method == "hdbscan":
        return fit_hdbscan(X, cluster_selection_epsilon=options.eps or 0, **common)
    return fit_optics(X, max_eps=options.eps or float("inf"), **common).model


def run(options: Options) -> None:
    from densescan.inputs.devices import check_device

    options.device = check_device(options.device)
    if options.scheduler or options.workers is not None or options.memory_limit:
        distributed.run(options)
        return
    _check(options)

    from densescan.cli import summary
    from densescan.engine.predict import assign_noise
    from densescan.engine.saving import save_model
    from densescan.tables.clusters import cluster_table, write_clusters
    from densescan.tables.roles import roles_of

    data, metric = shared.read_features(options)
    transform, X = shared.transformed(options, data)
    with data.naming_cells():
        model = _fit(options, data, X, metric)
    model.transform, eps, has_eps = transform, model.settings.eps, options.method == "dbscan"
    labels = assign_noise(model) if options.assign_noise else model.labels
    table = cluster_table(data, model, labels)
    roles = roles_of(model.labels, model.core_rows)
    counts = summary.count_roles(data, labels, roles)
    lines = summary.headlines(data, counts)
    warnings = list(summary.warnings_for(data, model.labels, has_eps))
    given = {name: value for name in _SETTINGS.split() if (value := getattr(options, name))}
    given |= {"metric": metric, "device": model.device}
    if has_eps and options.eps is None:
        given["eps"] = eps
        lines.insert(1, f"Chose {shared.eps_option(eps, metric)}")

    summary.write_output(options, data, labels, roles)
    if options.clusters:
        margin = eps / 4 * (transform.scales.min() if transform else 1)
        write_clusters(table, data, labels, margin, options.clusters)
    if options.save:
        choice = data.choice
        time = shared.as_list_option(choice.time) if choice.time else None
        columns = {"names": choice.features, "time": time, "by": list(choice.by) or None}
        save_model(options.save, model, columns, options.keep_rows)
    if options.plot or options.report:
        from densescan.cli import pictures

        shown = X if options.pca or X.shape[1] > 3 else data.X
        if options.plot:
            pictures.write_plot(options.plot, data, shown, labels, metric)
        if options.report:
            plain = not (options.weight or options.time or options.by)
            curve = plain and pictures.k_distance_image(X, model.settings, eps if has_eps else None)
            content = {"lines": [*lines, *warnings], "settings": given, "curve": curve}
            pictures.write_page(options.report, data, shown, labels, table, content)
    summary.print_summary(options, lines, counts | {"settings": given}, warnings, table)
