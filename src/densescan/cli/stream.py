"""`densescan stream`: cluster rows as they arrive."""

import dataclasses
import io
import itertools
import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from densescan.cli import options as shared
from densescan.cli.options import Options, tell
from densescan.cli.reading import as_list_option, choose_columns, reading_of, tell_notes
from densescan.engine.parameters import StreamParameters
from densescan.engine.saving import load_file, save_file
from densescan.engine.streams.stream import Stream
from densescan.inputs.parameters import positive_integer
from densescan.tables.extract import Choice, extract
from densescan.tables.feed import Feed, open_feed
from densescan.tables.source import Reading, Source
from densescan.tables.write import check_destinations

Row = tuple[Any, Any, Any]  # Features, time and weight.

_SETTINGS = ("eps", "min_samples", "metric", "window", "max_age")
_COLUMNS = ("columns", "lat", "lon", "time", "weight")
_READING = ("decimal", "date_order", "time_unit", "delimiter", "header", "encoding")
_ROWS_TO_JUDGE = 100
_MOST_IN_A_ROW = 1000
_WORK_PER_SAVE = 10  # A large state is saved less often, so that saving takes a tenth at most.


def _start(options: Options) -> tuple[Stream, dict[str, Any]]:
    """The stream, and what its checkpoints record of the command."""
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
        for name, value in saved.get("reading", {}).items():
            setattr(
                options, name, value if getattr(options, name) is None else getattr(options, name)
            )
        tell(f"{options.state} covers {saved['rows']} rows. Resuming at row {saved['rows'] + 1}.")
        return stream, saved
    if options.eps is None:
        why = f": there is no {options.state} yet" if options.state else ""
        raise ValueError(f"Give --eps{why}.")
    if (options.time is None) != (options.max_age is None):
        raise ValueError("--time and --max-age go together.")
    given = {
        "min_samples": StreamParameters.min_samples,
        "metric": shared.stated_metric(options),
    } | given
    stream = Stream(StreamParameters(**{name: given[name] for name in _SETTINGS if name in given}))
    return stream, {
        "given": given,
        "columns": {name: given.get(name) for name in _COLUMNS},
        "rows": 0,
    }


def _insert(stream: Stream, rows: dict[tuple[int, int], Row]) -> Iterator[dict[str, Any]]:
    """`rows` are keyed by their row and line numbers. A refused batch is taken row by row."""
    X, times, weights = map(list, zip(*rows.values(), strict=True))
    try:
        ids = stream.insert(X, None if times[0] is None else times, weights)
    except (ValueError, TypeError) as error:
        for (row, line), content in rows.items():
            if len(rows) == 1:
                reason = f"a value {error.explanation}" if hasattr(error, "explanation") else error
                yield _refusal(row, f"line {line}: {reason}")
            else:
                yield from _insert(stream, {(row, line): content})
        return
    outcomes = zip(rows, ids, stream.labels(ids).tolist(), stream.are_live(ids), strict=True)
    for (row, line), point, label, live in outcomes:
        if not live and point in stream.held_ids:
            tell(f"Line {line} is held back until a later row confirms its time.")
            yield {"row": row, "cluster": label, "held": True}
            continue
        if not live and times[0] is not None:
            crowded = len(rows) > (stream.parameters.window or len(rows))
            why = ", or its batch overfills --window" if crowded else ""
            tell(f"Line {line} expired on arrival: it is over --max-age from the latest time{why}.")
        yield {"row": row, "cluster": label} | ({} if live else {"expired": True})
    for event in stream.events:
        yield {"event": event.kind, "cluster": event.cluster, "others": event.others}


def _refusal(row: int, reason: str) -> dict[str, Any]:
    tell(f"Skipped a row: {reason}")
    return {"row": row, "error": reason}


def _parse(
    feed: Feed, reading: Reading, records: dict[int, Any]
) -> tuple[dict[tuple[int, int], Row], dict[int, str | None]]:
    """The usable rows of the `records`, and by row the others' faults, or None for a blank."""
    numbers, source = list(records), feed.source(list(records.values()))
    data = extract(source, feed.choice, reading)
    tell_notes(source.notes)
    # A state holds times as UTC without a zone. The reader keeps the two kinds from mixing.
    times = itertools.repeat(None) if data.times is None else np.asarray(data.times)
    weights = itertools.repeat(1.0) if data.weights is None else data.weights
    used = [(numbers[at], records[numbers[at]][0]) for at in data.rows]
    rows = dict(
        zip(used, zip(data.X.astype(np.float64), times, weights, strict=False), strict=True)
    )
    faults: dict[int, str | None] = {}
    for at in set(range(len(numbers))).difference(data.rows.tolist()):
        if len(numbers) == 1 or source.delimiter:
            faults[numbers[at]] = data.fault(at)
        else:  # One odd value of JSON changes the type of its whole column.
            row, fault = _parse(feed, reading, {numbers[at]: records[numbers[at]]})
            rows, faults = rows | row, faults | fault
    return dict(sorted(rows.items())), dict(sorted(faults.items()))


class _Rejections:
    """Stops a stream that takes next to nothing, as after a first row of the wrong width."""

    def __init__(self) -> None:
        self.taken = self.rejected = self._in_a_row = 0
        self._last = ""

    def count(self, records: list[dict[str, Any]]) -> None:
        for record in sorted((each for each in records if "row" in each), key=lambda r: r["row"]):
            if "error" in record:
                self.rejected, self._last = self.rejected + 1, record["error"]
                self._in_a_row += 1
            else:
                self.taken, self._in_a_row = self.taken + 1, 0

    def verdict(self, ended: bool) -> str | None:
        enough = self.rejected >= (3 if ended else _ROWS_TO_JUDGE)
        nearly_all = enough and self.taken <= max(1, self.rejected / 9)
        if not nearly_all and self._in_a_row < _MOST_IN_A_ROW:
            return None
        return (
            f"Stopped, because {self.rejected:,} of {self.rejected + self.taken:,} rows were "
            f"rejected. The last was {self._last.rstrip('.')}."
        )


def _emit(records: list[dict[str, Any]]) -> None:
    sys.stdout.write("".join(f"{json.dumps(record)}\n" for record in records))
    sys.stdout.flush()


def _open(options: Options, metric: str, progress: dict[str, Any]) -> tuple[Feed | None, Reading]:
    """The first rows settle the columns, and `progress` keeps them for the checkpoint."""
    columns = progress["columns"]
    vars(options).update({name: columns.get(name) for name in _COLUMNS})
    options.metric, names = progress["given"].get("metric"), columns.get("names")
    progress["reading"] = {name: getattr(options, name) for name in _READING}
    seen = progress.setdefault("seen", {})
    reading = dataclasses.replace(reading_of(options, names), seen=seen)
    dated = isinstance(progress["given"].get("max_age"), str)

    def choose(source: Source) -> Choice:
        return choose_columns(source, options, reading, metric, dated, names)

    file = sys.stdin.buffer
    feed = open_feed(file if hasattr(file, "peek") else io.BufferedReader(file), reading, choose)
    if feed:
        tell(*feed.notes)
        others = {"time": as_list_option(feed.choice.time), "weight": feed.choice.weight}
        progress["columns"] = {"names": feed.choice.features} | others
    return feed, reading


def run(options: Options) -> None:
    shared.check_column_options(options)
    positive_integer("--batch", options.batch)
    check_destinations([], [(options.state, ())])
    stream, progress = _start(options)
    feed, reading = _open(options, stream.settings.metric.name, progress)
    if feed is None:
        return
    arriving = itertools.islice(feed.records, progress["rows"] if options.replay else 0, None)
    due, saved_rows, rejections = 0.0, progress["rows"], _Rejections()

    def save() -> float:
        started = time.monotonic()
        save_file(options.state, stream, progress)
        _emit([{"checkpoint": progress["rows"]}])
        return started + max(options.save_every, _WORK_PER_SAVE * (time.monotonic() - started))

    while not rejections.verdict(ended=False) and (
        batch := dict(enumerate(itertools.islice(arriving, options.batch), progress["rows"] + 1))
    ):
        rows, faults = _parse(feed, reading, batch)
        records = [
            _refusal(row, fault or f"line {batch[row][0]} is blank in a column that is used")
            for row, fault in faults.items()
        ]
        records += _insert(stream, rows) if rows else ()
        _emit(records)
        rejections.count([each for each in records if faults.get(each.get("row", 0), "-")])
        progress["rows"] += len(batch)
        if options.state and stream.width and time.monotonic() >= due:
            due, saved_rows = save(), progress["rows"]
    if options.state and stream.width and saved_rows < progress["rows"]:
        save()
    if verdict := rejections.verdict(ended=True):
        raise ValueError(verdict)
    if stream.width is None and progress["rows"]:
        raise ValueError("No line could be used.")
