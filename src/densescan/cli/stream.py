"""`densescan stream`: cluster rows as they arrive."""

import io
import itertools
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from densescan.cli import options as shared
from densescan.cli.options import Options, number_or_text, tell

if TYPE_CHECKING:
    from densescan.engine.streams.stream import Stream
    from densescan.tables.lines import Row

_SETTINGS = ("eps", "min_samples", "metric", "window", "max_age")
_COLUMNS = ("columns", "lat", "lon", "time", "weight")
_WORK_PER_SAVE = 10  # A large state is saved less often, so that saving takes a tenth at most.


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "stream",
        help="cluster rows as they arrive",
        description="Read JSON Lines or CSV from standard input. Write each row's cluster, and "
        "what happens to the clusters, as JSON Lines.",
        usage="densescan stream --eps EPS [options]",
    )
    parser.set_defaults(run=run, scale=None, pca=None)
    add = parser.add_argument_group("clustering").add_argument
    add("--eps", type=number_or_text, help="how close neighbours are, such as 0.3 or 500m")
    add("--min-samples", type=int, metavar="N", help="neighbours that make a core (default 5)")
    add("--metric", help="euclidean, cosine, manhattan, geo, ... (default: by --eps)")
    add("--window", type=int, metavar="N", help="keep the newest N rows")
    add("--max-age", type=number_or_text, metavar="SPAN", help="keep this span of --time, as 2h")
    add("--time", metavar="COLUMN", help="ISO 8601 times, or numbers")
    add("--weight", metavar="COLUMN", help="what each row counts for")
    add("--batch", type=int, default=1, metavar="N", help="wait for N rows; quicker (default 1)")
    shared.add_column_options(parser, sides=False)
    add = parser.add_argument_group("checkpoints").add_argument
    add("--state", type=Path, metavar="FILE", help="resume from this file, and keep it current")
    add("--replay", action="store_true", help="the input starts over: skip the rows covered")
    add("--save-every", type=float, default=1, metavar="SECONDS", help="(default 1)")


def _start(options: Options) -> tuple["Stream", dict[str, Any]]:
    """The stream, and what its checkpoints record of the command."""
    from densescan.engine.saving import load_file
    from densescan.engine.streams.stream import PARAMETERS, Stream

    given = {
        name: value
        for name in _SETTINGS + _COLUMNS
        if (value := getattr(options, name)) is not None
    }
    if options.state and options.state.exists():
        stream, saved = load_file(options.state)
        if not isinstance(stream, Stream) or "rows" not in saved:
            raise ValueError(f"{options.state} was not written by `densescan stream --state`.")
        for name, value in given.items():
            if saved["given"].get(name) != value:
                raise ValueError(
                    f"{options.state} was started with another --{name.replace('_', '-')} "
                    f"({saved['given'].get(name)}). Leave the option out, or use a new --state."
                )
        tell(f"{options.state} covers {saved['rows']} rows. Resuming at row {saved['rows'] + 1}.")
        return stream, saved
    if options.eps is None:
        raise ValueError(f"Give --eps{f': there is no {options.state} yet' * bool(options.state)}.")
    if (options.time is None) != (options.max_age is None):
        raise ValueError("--time and --max-age go together.")
    given = {"min_samples": 5, "metric": shared.stated_metric(options)} | given
    stream = Stream(**{name: given.get(name) for name in PARAMETERS})
    return stream, {
        "given": given,
        "columns": {name: given.get(name) for name in _COLUMNS},
        "rows": 0,
    }


def _insert(stream: "Stream", rows: dict[tuple[int, int], "Row"]) -> Iterator[dict[str, Any]]:
    """`rows` are keyed by their row and line numbers. A refused batch is taken row by row."""
    X, times, weights = map(list, zip(*rows.values(), strict=True))
    try:
        ids = stream.insert(X, None if times[0] is None else times, weights)
    except (ValueError, TypeError) as error:
        for (row, line), content in rows.items():
            if len(rows) == 1:
                yield _refusal(row, line, error)
            else:
                yield from _insert(stream, {(row, line): content})
        return
    outcomes = zip(rows, stream.labels(ids).tolist(), stream.are_live(ids), strict=True)
    for (row, line), label, live in outcomes:
        if not live and times[0] is not None:
            crowded = len(rows) > (stream.parameters["window"] or len(rows))
            why = " or its batch overfills --window" * crowded
            tell(
                f"Line {line} expired on arrival: it is over --max-age before the latest time{why}."
            )
        yield {"row": row, "cluster": label} | ({} if live else {"expired": True})
    for event in stream.events:
        yield {"event": event.kind, "cluster": event.cluster, "others": event.others}


def _refusal(row: int, line: int, error: Exception) -> dict[str, Any]:
    reason = f"a value {error.explanation}" if hasattr(error, "explanation") else str(error)
    tell(f"Skipped line {line}: {reason}")
    return {"row": row, "error": reason}


def _emit(records: list[dict[str, Any]]) -> None:
    sys.stdout.write("".join(f"{json.dumps(record)}\n" for record in records))
    sys.stdout.flush()


def run(options: Options) -> None:
    from densescan.engine.saving import save_stream
    from densescan.inputs.parameters import positive_integer
    from densescan.tables.lines import RowParser, numbered_lines
    from densescan.tables.write import check_destinations

    shared.check_column_options(options)
    positive_integer("--batch", options.batch)
    check_destinations([], [(options.state, ())])
    stream, progress = _start(options)
    lines = numbered_lines(io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "replace"))
    if (first := next(lines, None)) is None:
        return
    parser = RowParser(first[1], progress["columns"], stream.settings.metric.name == "geo")
    lines = lines if parser.has_header else itertools.chain([first], lines)
    if options.replay:
        lines = itertools.islice(lines, progress["rows"], None)
    dated = isinstance(progress["given"].get("max_age"), str)
    due = 0.0
    saved_rows = progress["rows"]

    def save() -> float:
        started = time.monotonic()
        save_stream(options.state, stream, progress | {"columns": parser.columns})
        _emit([{"checkpoint": progress["rows"]}])
        return started + max(options.save_every, _WORK_PER_SAVE * (time.monotonic() - started))

    while batch := list(itertools.islice(lines, options.batch)):
        rows, records = {}, []
        for row, (number, line) in enumerate(batch, progress["rows"] + 1):
            try:
                rows[row, number] = parser.row(line, dated, stream.width)
            except ValueError as error:
                records.append(_refusal(row, number, error))
        _emit([*records, *(_insert(stream, rows) if rows else ())])
        progress["rows"] += len(batch)
        if options.state and stream.width and time.monotonic() >= due:
            due, saved_rows = save(), progress["rows"]
    if stream.width is None and progress["rows"]:
        raise ValueError("No line could be used.")
    if options.state and saved_rows < progress["rows"]:
        save()
