"""`densescan predict`: label the rows of a file by a saved model."""

import csv
import io
from pathlib import Path
from typing import Any

from densescan.cli import options as shared
from densescan.cli.options import Options


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "predict",
        help="label a file's rows by a saved model",
        description="Give each row the cluster of the model's nearest core point, if that is "
        "within "
        "eps. The columns, scaling and PCA are the model's, unless other columns are named.",
        usage="densescan predict MODEL FILE [options]",
    )
    parser.set_defaults(run=run)
    parser.add_argument("model", type=Path, metavar="MODEL", help="from `cluster --save`")
    shared.add_device_option(parser)
    shared.add_file_options(parser)
    shared.add_column_options(parser)
    shared.add_output_options(parser)


def _as_list_option(names: list[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue()


def run(options: Options) -> None:
    import numpy as np

    from densescan.cli import summary
    from densescan.engine.clustering import Clustering
    from densescan.engine.predict import predict
    from densescan.engine.saving import load_file
    from densescan.inputs.devices import check_device
    from densescan.tables.columns import find_column
    from densescan.tables.write import ROW_ENDINGS, check_destinations

    device = check_device(options.device)
    shared.check_column_options(options)
    summary.check_streams(options)
    check_destinations([options.file, options.model], [(options.output, ROW_ENDINGS)])
    model, saved = load_file(options.model)
    if not isinstance(model, Clustering):
        raise ValueError(
            f"{options.model} is the state of a stream, not a model from `cluster --save`."
        )
    source, metric = shared.open_source(options), model.settings.metric.name
    options.time = options.time or saved.get("time")
    options.by = options.by or (saved.get("by") and _as_list_option(saved["by"]))
    if options.columns or options.lat or not saved.get("names"):
        features = shared.choose_features(source, options, metric)
    else:
        features = [find_column(source, name) for name in saved["names"]]
    data = shared.extract_rows(source, options, features, metric)
    with data.naming_cells():
        labels = predict(model, data.X, data.times, data.groups, device)
    summary.write_output(options, data, labels, np.empty(0, np.int64))
    counts = summary.count_roles(data, labels, 0)
    lines = summary.headlines(data, counts, roles=False)
    counts["clustered"] = counts.pop("core") + counts.pop("border")  # New rows have no such roles.
    summary.print_summary(options, lines, counts, [])
