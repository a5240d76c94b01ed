"""`densescan dedupe`: drop the rows of a file that repeat earlier ones, or another file's."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from densescan.cli import options as shared
from densescan.cli import summary
from densescan.cli.options import Options, tell
from densescan.cli.reading import choose_columns, extract_rows, open_source, reading_of
from densescan.engine.deduplicate import Duplicates, deduplicate
from densescan.engine.parameters import DbscanParameters
from densescan.engine.settings import check_settings
from densescan.inputs.axis_names import folded
from densescan.inputs.points import WIDEST_NARROW, CellError
from densescan.tables import duplicates
from densescan.tables.columns import find_column
from densescan.tables.extract import Extract
from densescan.tables.parsing.cells import flags, is_text, plain, tidy_text
from densescan.tables.source import Source
from densescan.tables.write import check_destinations


def _stated_metric(options: Options) -> str | None:
    """None where only the file's columns can tell."""
    metric = shared.stated_metric(options)
    return metric if options.metric or metric == "geo" else None


def _check(options: Options) -> None:
    """Everything that can be refused before a file is read."""
    shared.check_column_options(options)
    summary.check_streams(options)
    metric = _stated_metric(options)
    if options.text is not None and (options.columns or metric in ("geo", "haversine")):
        raise ValueError("--text does not go with --columns, --lat, --lon or a unit on --eps.")
    if options.model and options.text is None:
        raise ValueError("--model needs --text.")
    if options.all and not options.output:
        raise ValueError("--all needs -o.")
    if options.against and options.against.resolve() == options.file.resolve():
        raise ValueError("--against names FILE itself. Leave it out to compare FILE's own rows.")
    given = DbscanParameters(metric=metric or "euclidean", n_jobs=options.jobs)
    check_settings(given).metric.check_eps(options.eps)
    inputs = [path for path in (options.file, options.against) if path]
    check_destinations(inputs, [(options.output, duplicates.ENDINGS)])


def _embedded(source: Source, options: Options) -> Extract:
    """The rows that have a text, with its embedding."""
    from densescan.stories.embed import DEFAULT_MODEL, embed_whole_texts

    name, reading = find_column(source, options.text), reading_of(options)
    cells = plain(source.table[name])
    if not is_text(cells):
        raise ValueError(
            f"{source.name}: column {name!r} holds {cells.type}, not text. "
            "Name numbers and embeddings with --columns."
        )
    choice = choose_columns(source, options, reading, "cosine", names=[])
    data = extract_rows(source, choice, reading)
    texts = tidy_text(cells).take(data.rows)
    filled = flags(texts.is_valid())
    if not filled.any():
        raise ValueError(f"{source.name} has no rows left to use: column {name!r} is blank.")
    vectors, n_unread = embed_whole_texts(
        texts.drop_null().to_pylist(),
        options.model or DEFAULT_MODEL,
        threads=max(options.jobs or 0, 0),
        verbose=sys.stderr.isatty(),
    )
    if n_unread:
        tell(
            f"{source.name}: the model knows too few of the words in "
            f"{summary.counted(n_unread, 'text')}, of which it finds only exact copies. "
            "A --model for their language would find more."
        )
    blank = {} if filled.all() else {"blank": int((~filled).sum())}
    return replace(data, rows=data.rows[filled], X=vectors, skipped=blank | data.skipped)


def _extract(
    source: Source, options: Options, beside: Source | None, order: list[str] | None = None
) -> Extract:
    """`beside` is the other file, if there are two, and `order` its features."""
    if options.text is not None:
        return _embedded(source, options)
    reading, metric = reading_of(options), _stated_metric(options) or "euclidean"
    # Between a table and a matrix, the options name the table's columns.
    whole = source.matrix is not None and beside is not None and beside.matrix is None
    choice = choose_columns(source, options, reading, metric, names=source.names if whole else None)
    by_name = {folded(name): name for name in choice.features}
    if order and len(order) == len(choice.features) and set(map(folded, order)) == by_name.keys():
        in_order = [name if name in choice.features else by_name[folded(name)] for name in order]
        choice = replace(choice, features=in_order)
    return extract_rows(source, choice, reading)


def _read(options: Options) -> tuple[Extract, Extract | None]:
    source = open_source(options, reading_of(options))
    if not options.against:
        return _extract(source, options, None), None
    unfiltered = Options(**vars(options) | {"file": options.against, "where": None})
    other = open_source(unfiltered, reading_of(options))
    data = _extract(source, options, other)
    against = _extract(other, unfiltered, source, data.choice.features)
    if data.X.shape[1] != against.X.shape[1]:
        raise ValueError(
            f"{source.name} has {data.X.shape[1]:,} features ({summary.columns_line(data)}), but "
            f"{other.name} has {against.X.shape[1]:,} ({summary.columns_line(against)})."
        )
    return data, against


def _usual_metric(*files: Extract) -> str:
    """Cosine suits embeddings, but would take the plain rows 1,1 and 9,9 for duplicates."""
    embeddings = any(
        data.axes != data.choice.features or data.X.shape[1] > WIDEST_NARROW or not data.axes
        for data in files
    )
    return "cosine" if embeddings else "euclidean"


def _find(options: Options, data: Extract, against: Extract | None, metric: str) -> Duplicates:
    search: dict[str, Any] = {"n_jobs": options.jobs, "verbose": sys.stderr.isatty()}
    try:
        return deduplicate(data.X, options.eps, metric, against=against and against.X, **search)
    except CellError as error:
        at_fault = against if against and error.name == "against" else data
        if options.text is not None:
            raise
        with at_fault.naming_cells():
            raise


def _write(options: Options, data: Extract, compared: Extract, found: Duplicates) -> None:
    """`compared` has the rows that `found` names. Rows that were not used are kept."""
    dropped, n_rows = ~found.kept, data.source.n_rows
    originals, distances = np.zeros(n_rows, np.int64), np.full(n_rows, np.nan)
    originals[data.rows[dropped]] = compared.rows[found.duplicate_of[dropped]] + 1
    distances[data.rows] = found.distance
    if not options.all:
        duplicates.write_kept(data, originals == 0, options.output)
        return
    names = duplicates.write_marked(data, originals, distances, options.output)
    if names != duplicates.ADDED_COLUMNS:
        tell(f"The input has such names already, so the new columns are {' and '.join(names)}.")


def _summarise(
    options: Options, data: Extract, against: Extract | None, metric: str, n_dropped: int
) -> None:
    n_rows, of_text = data.source.n_rows, options.text is not None
    columns = [find_column(data.source, options.text)] if of_text else data.choice.features
    facts = {
        "columns": columns,
        "rows": n_rows,
        "kept": n_rows - n_dropped,
        "duplicates": n_dropped,
        "skipped": sum(data.skipped.values()),
        "settings": {"eps": options.eps, "metric": metric},
    }
    of = f"a row of {against.source.name}" if against else "an earlier row"
    lines = [
        f"Text: {columns[0]}" if of_text else summary.columns_line(data),
        f"{summary.counted(n_dropped, 'duplicate')} in {summary.counted(n_rows, 'row')} "
        f"({n_dropped / n_rows:.1%}), within {options.eps} ({metric}) of {of}",
        f"{summary.counted(n_rows - n_dropped, 'row')} kept",
    ]
    lines += [f"Among them, {line}" for line in summary.skipped_lines(data)]
    if against:
        facts["against"] = {"rows": against.source.n_rows, "skipped": sum(against.skipped.values())}
        lines += [f"In {against.source.name}, {line}" for line in summary.skipped_lines(against)]
    summary.print_summary(options, lines, facts, [])


def run(options: Options) -> None:
    _check(options)
    data, against = _read(options)
    metric = _stated_metric(options) or _usual_metric(data, against or data)
    found = _find(options, data, against, metric)
    if options.output:
        _write(options, data, against or data, found)
    _summarise(options, data, against, metric, int((~found.kept).sum()))
