"""`densescan cluster`: label the rows of a file."""

import math
from typing import Any

from densescan.cli import options as shared
from densescan.cli import summary
from densescan.cli.options import Options
from densescan.cli.reading import as_list_option, read_features, transformed
from densescan.engine.dbscan.fit import fit_dbscan
from densescan.engine.dbscan.model import gpu_engine
from densescan.engine.eps.sweep import suggest_eps
from densescan.engine.hdbscan.fit import fit_hdbscan
from densescan.engine.optics import fit_optics
from densescan.engine.parameters import DbscanParameters, HdbscanParameters, OpticsParameters
from densescan.engine.saving import save_file
from densescan.engine.settings import check_settings
from densescan.engine.support import Feature
from densescan.inputs.devices import check_device
from densescan.inputs.parameters import duration
from densescan.tables.clusters import cluster_table, write_clusters
from densescan.tables.extract import Extract
from densescan.tables.formats.catalogue import ROW_ENDINGS, TABLE_ENDINGS
from densescan.tables.roles import roles_of
from densescan.tables.write import check_destinations

_SETTINGS = (
    "method eps min_samples weight by time within where scale pca min_cluster_size min_duration "
    "assign_noise"
)
_LOCAL_STEPS = "scale pca min_cluster_size min_duration assign_noise clusters plot report jobs"


def _check_support(options: Options, on_dask: bool) -> None:
    def flag(*names: str) -> str:
        return next((f"--{name.replace('_', '-')}" for name in names if getattr(options, name)), "")

    metric, method = shared.stated_metric(options) or "euclidean", f"--method {options.method}"
    search = shared.search_options(options)
    settings = check_settings(
        DbscanParameters(min_samples=options.min_samples, metric=metric, **search)
    )
    if options.eps is not None:
        settings.metric.check_eps(options.eps)
    used: dict[Feature, bool | str] = {
        Feature.DASK: on_dask,
        Feature.IVF: options.algorithm == "ivf" and "--algorithm ivf",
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
    summary.check_streams(options)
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


def _fit(options: Options, data: Extract, X: Any, metric: str) -> Any:
    common = {
        "min_samples": options.min_samples,
        "metric": metric,
        **shared.search_options(options),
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
    options.device = check_device(options.device)
    options.eps = None if options.eps == "auto" else options.eps
    on_dask = bool(options.scheduler or options.workers is not None or options.memory_limit)
    shared.check_column_options(options)
    _check_support(options, on_dask)
    if on_dask:
        from densescan.cli import distributed

        distributed.run(options)
        return
    _check(options)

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
    if model.algorithm == "ivf":
        given["algorithm"], counts["recall"] = "ivf", model.recall
        lines.append(
            f"The search was approximate, and found about {model.recall:.1%} of neighbours"
        )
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
