"""`densescan predict`: label the rows of a file by a saved model."""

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


def run(options: Options) -> None:
    from densescan.cli import summary
    from densescan.cli.reading import (
        as_list_option,
        choose_columns,
        extract_rows,
        open_source,
        reading_of,
    )
    from densescan.engine.saving import load_file
    from densescan.engine.streams.stream import Stream
    from densescan.inputs.devices import check_device
    from densescan.tables.formats.catalogue import ROW_ENDINGS
    from densescan.tables.roles import roles_of
    from densescan.tables.write import check_destinations

    device = check_device(options.device)
    shared.check_column_options(options)
    summary.check_streams(options)
    check_destinations([options.file, options.model], [(options.output, ROW_ENDINGS)])
    model, saved = load_file(options.model)
    if isinstance(model, Stream):
        raise ValueError(
            f"{options.model} is the state of a stream, not a model from `cluster --save`."
        )
    options.time = options.time or saved.get("time")
    options.by = options.by or as_list_option(saved.get("by") or [])
    names = None if options.columns or options.lat else saved.get("names") or None
    reading, dated = reading_of(options, names), "M" in (model.scheme.time_type or "")
    source, metric = open_source(options, reading), model.settings.metric.name
    choice = choose_columns(source, options, reading, metric, dated, names)
    data = extract_rows(source, choice, reading)
    with data.naming_cells():
        labels = model.predict(data.X, data.times, data.groups, device)
    roles = roles_of(labels)
    summary.write_output(options, data, labels, roles)
    counts = summary.count_roles(data, labels, roles)
    lines = summary.headlines(data, counts, roles=False)
    counts["clustered"] = counts.pop("core") + counts.pop("border")  # New rows have no such roles.
    summary.print_summary(options, lines, counts, [])
