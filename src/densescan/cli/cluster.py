"""`densescan cluster`: label the rows of a file."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from densescan.cli import distributed
from densescan.cli import options as shared
from densescan.cli.options import Options, number_or_text
from densescan.engine.parameters import DbscanParameters, HdbscanParameters, OpticsParameters

if TYPE_CHECKING:
    from densescan.tables.extract import Extract

_SETTINGS = (
    "method eps min_samples weight by time within where scale pca min_cluster_size min_duration "
    "assign_noise"
)
_METHODS = ("dbscan", "hdbscan", "optics")
_LOCAL_STEPS = "scale pca min_cluster_size min_duration assign_noise clusters plot report jobs"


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
    add("--method", choices=_METHODS, default="dbscan", help="(default dbscan)")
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


def _check_support(options: Options, on_dask: bool) -> None:
    from densescan.engine.settings import check_settings
    from densescan.engine.support import Feature

    def flag(*names: str) -> str:
        return next((f"--{name.replace('_', '-')}" for name in names if getattr(options, name)), "")

    metric, method = shared.stated_metric(options) or "euclidean", f"--method {options.method}"
    settings = check_settings(
        DbscanParameters(min_samples=options.min_samples, metric=metric, n_jobs=options.jobs)
    )
    if options.eps is not None:
        settings.metric.check_eps(options.eps)
    used: dict[Feature, bool | str] = {
        Feature.DASK: on_dask,
        Feature.TIMES: flag("time", "within"),
        Feature.GROUPS: flag("by"),
        Feature.WEIGHTS: flag("weight"),
    }
    settings.check_support(
        {
            Feature.HDBSCAN: options.method == "hdbscan" and method,
            Feature.OPTICS: options.method == "optics" and method,
            Feature.GPU: options.device != "cpu" and f"--device {options.device}",
            Feature.SAVING: flag("save", "keep_rows"),
            Feature.LOCAL_STEPS: flag(*_LOCAL_STEPS.split()),
            **used,
        }
    )
    # A missing eps is chosen on the CPU, wherever the fit then runs.
    settings.check_support({Feature.CHOOSING_EPS: options.eps is None, **used})


def _check(options: Options) -> None:
    """Everything else that can be refused before the file is read."""
    from densescan.cli.summary import check_streams
    from densescan.engine.dbscan.model import gpu_engine
    from densescan.inputs.parameters import duration
    from densescan.tables.formats.catalogue import ROW_ENDINGS, TABLE_ENDINGS
    from densescan.tables.write import check_destinations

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
    if options.report:
        from densescan.report.page import check_available

        check_available()
    outputs = [(options.output, ROW_ENDINGS), (options.clusters, TABLE_ENDINGS), (options.save, ())]
    outputs += [
        (options.plot, shared.picture_endings(options)),
        (options.report, (".html", ".htm")),
    ]
    check_destinations([options.file], outputs)
    if options.device != "cpu":
        gpu_engine().check_available(options.device)


def _fit(options: Options, data: "Extract", X: Any, metric: str) -> Any:
    from densescan.engine.dbscan.fit import fit_dbscan
    from densescan.engine.eps.sweep import suggest_eps
    from densescan.engine.hdbscan.fit import fit_hdbscan
    from densescan.engine.optics import fit_optics
    from densescan.inputs.parameters import duration

    common = {
        "min_samples": options.min_samples,
        "metric": metric,
        "n_jobs": options.jobs,
        "verbose": sys.stderr.isatty(),
    }
    least, eps = options.min_cluster_size or max(options.min_samples, 2), options.eps
    if options.method == "hdbscan":
        return fit_hdbscan(
            X, HdbscanParameters(least, cluster_selection_epsilon=eps or 0, **common)
        )
    if options.method == "optics":
        return fit_optics(
            X, OpticsParameters(max_eps=eps or math.inf, min_cluster_size=least, **common)
        )
    eps = eps or shared.rounded(suggest_eps(X, **common))
    given = DbscanParameters(eps, time_eps=options.within, device=options.device, **common)
    model = fit_dbscan(X, given, data.weights, data.times, data.groups)
    if not (options.min_cluster_size or options.min_duration):
        return model
    span = duration("--min-duration", options.min_duration) if options.min_duration else None
    return model.pruned(options.min_cluster_size, span)


def run(options: Options) -> None:
    from densescan.cli.reading import as_list_option, read_features, transformed
    from densescan.inputs.devices import check_device

    options.device = check_device(options.device)
    options.eps = None if options.eps == "auto" else options.eps
    on_dask = bool(options.scheduler or options.workers is not None or options.memory_limit)
    shared.check_column_options(options)
    _check_support(options, on_dask)
    if on_dask:
        distributed.run(options)
        return
    _check(options)

    from densescan.cli import summary
    from densescan.engine.saving import save_file
    from densescan.tables.clusters import cluster_table, write_clusters
    from densescan.tables.roles import roles_of

    data, metric = read_features(options)
    transform, X = transformed(options, data)
    with data.naming_cells():
        model = _fit(options, data, X, metric)
    model.transform, eps, has_eps = transform, model.typical_distance, options.method == "dbscan"
    labels = model.assign_noise() if options.assign_noise else model.labels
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
        time = as_list_option(choice.time) if choice.time else None
        columns = {"names": choice.features, "time": time, "by": list(choice.by) or None}
        save_file(options.save, model, columns, options.keep_rows)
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
