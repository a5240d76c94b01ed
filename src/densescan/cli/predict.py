"""`densescan predict`: label the rows of a file by a saved model."""

from densescan.cli import options as shared
from densescan.cli import summary
from densescan.cli.options import Options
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


def run(options: Options) -> None:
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
    if source.matrix is not None and names and len(names) == 1 < model.n_features:
        names = None  # The model's one column of vectors is a matrix here.
    choice = choose_columns(source, options, reading, metric, dated, names)
    data = extract_rows(source, choice, reading)
    if data.X.shape[1] != model.n_features:
        raise ValueError(
            f"{source.name} has {data.X.shape[1]:,} features ({summary.columns_line(data)}), but "
            f"the model was fitted on {model.n_features:,}."
        )
    with data.naming_cells():
        labels = model.predict(data.X, data.times, data.groups, device)
    roles = roles_of(labels)
    summary.write_output(options, data, labels, roles)
    counts = summary.count_roles(data, labels, roles)
    lines = summary.headlines(data, counts, roles=False)
    counts["clustered"] = counts.pop("core") + counts.pop("border")  # New rows have no such roles.
    summary.print_summary(options, lines, counts, [])
