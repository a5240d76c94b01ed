"""What a command says about its result."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from densescan.cli.options import Options, tell
from densescan.runtime.arrays import Array, Int64s
from densescan.tables.extract import Extract
from densescan.tables.formats.json_files import records_of, to_json
from densescan.tables.roles import ROLES
from densescan.tables.text import STANDARD_STREAM
from densescan.tables.write import write_rows

_LARGEST_SHOWN = 10
_COLUMNS_SHOWN = 6


def count_roles(data: Extract, labels: Int64s, roles: Array) -> dict[str, Any]:
    sizes = np.bincount(labels + 1)
    return {
        "columns": data.choice.features,
        "rows": data.source.n_rows,
        "clusters": int(np.count_nonzero(sizes[1:])),
        **{role: int(np.count_nonzero(roles == ROLES.index(role))) for role in ROLES[2::-1]},
        "skipped": sum(data.skipped.values()),
    }


def columns_line(data: Extract) -> str:
    names = [name.strip() for name in data.axes]
    if data.choice.in_degrees:
        return f"Latitude: {names[0]}; longitude: {names[1]}"
    listed = ", ".join(names) if len(names) <= 8 else f"{names[0]} to {names[-1]} ({len(names)})"
    return f"Columns: {listed}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def headlines(data: Extract, counts: dict[str, Any], roles: bool = True) -> list[str]:
    used = counts["rows"] - counts["skipped"]
    core, border = counts["core"], counts["border"]
    inside = f"{core:,} core, {border:,} border" if roles else f"{core + border:,} in clusters"
    lines = [
        columns_line(data),
        f"{counted(counts['clusters'], 'cluster')} in {counted(used, 'row')}",
        f"{inside}, {counts['noise']:,} noise ({counts['noise'] / used:.1%})",
    ]
    return lines + skipped_lines(data)


def skipped_lines(data: Extract) -> list[str]:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in data.skipped.items())
    total = sum(data.skipped.values())
    return [f"{counted(total, 'row')} skipped ({reasons})"] if total else []


def warnings_for(data: Extract, labels: Int64s, has_eps: bool) -> Iterator[str]:
    shares = np.bincount(labels + 1, minlength=2) / len(labels)
    if has_eps and shares[1:].max() > 0.5:
        yield (
            f"Cluster {shares[1:].argmax()} holds {shares[1:].max():.0%} of the rows. If it should "
            "be several, try a smaller --eps or a larger --min-samples."
        )
    if shares[0] > 0.9:
        other = "a larger --eps" if has_eps else "a smaller --min-cluster-size"
        advice = f"Try {other} or a smaller --min-samples."
        yield f"{shares[0]:.0%} of the rows are noise. {advice}"
    at_zero = (
        np.count_nonzero((data.X[:, 0] == 0) & (data.X[:, -1] == 0)) if data.X.shape[1] == 2 else 0
    )
    if at_zero > (0 if data.choice.in_degrees else 1) and data.axes == data.choice.features:
        a, b = (name if name.isidentifier() else f"`{name}`" for name in data.choice.features)
        yield (
            f"{at_zero:,} rows lie at exactly 0,0, which often stands for an unknown position. "
            f"To leave them out, give --where '{a} != 0 or {b} != 0'."
        )


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _shown(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.7g}"
    return printable(str(value))[:30]


def _largest(table: pa.Table) -> list[str]:
    order = np.argsort(-np.asarray(table[1]), kind="stable")[:_LARGEST_SHOWN]
    kept = [
        at for at, name in enumerate(table.column_names) if at != 2 and "representative" not in name
    ]
    largest = table.select(kept if len(kept) <= 2 * _COLUMNS_SHOWN else kept[:2]).take(order)
    grid = [
        [_shown(name), *map(_shown, cells.to_pylist())]
        for name, cells in zip(largest.column_names, largest.columns, strict=True)
    ]
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in grid]
    more = [f"and {len(table) - len(order):,} more"] if len(table) > len(order) else []
    return ["", *map("  ".join, zip(*padded, strict=True)), *more]


def check_streams(options: Options) -> None:
    if options.json and STANDARD_STREAM in (
        str(options.output),
        str(getattr(options, "clusters", "")),
    ):
        raise ValueError("--json and - both take standard output. Write one of them to a file.")


def write_output(options: Options, data: Extract, labels: Int64s, roles: Array) -> None:
    if options.output:
        names = write_rows(data, labels, roles, options.output)
        if names != ["cluster", "role"]:
            tell(f"The input has such names already, so the new columns are {' and '.join(names)}.")


def print_summary(
    options: Options,
    lines: list[str],
    facts: dict[str, Any],
    warnings: list[str],
    clusters: pa.Table | None = None,
) -> None:
    if options.json:
        table = {} if clusters is None else {"summary": list(records_of(clusters))}
        print(to_json(facts | {"warnings": warnings} | table))
        return
    taken = STANDARD_STREAM in (str(options.output), str(getattr(options, "clusters", "")))
    lines = [*lines, *(_largest(clusters) if clusters else ())]
    print(*lines, sep="\n", file=sys.stderr if taken else sys.stdout, flush=True)
    tell(*(f"Warning: {warning}" for warning in warnings))
