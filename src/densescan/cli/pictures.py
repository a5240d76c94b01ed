"""`--plot` and `--report`."""

import base64
import io
import json
from pathlib import Path
from typing import Any

import pyarrow as pa

from densescan.engine.eps.sweep import Sweep, k_distances
from densescan.engine.settings import Settings
from densescan.plot import curves
from densescan.plot.canvas import offscreen_figure, save_figure
from densescan.plot.scatter import clusters
from densescan.plot.view import view_of
from densescan.report.page import MOST_POINTS, write_report
from densescan.runtime.arrays import Array, Int64s
from densescan.tables.extract import Extract
from densescan.tables.formats.json_files import records_of, to_json
from densescan.tables.parsing.cells import is_text, plain
from densescan.tables.parsing.numbers import parse_numbers
from densescan.tables.source import Reading, Source

_MOST_CLUSTER_COLUMNS = 20
_CURVE_ROWS = 2000


def write_plot(path: Path, data: Extract, X: Array, labels: Int64s, metric: str) -> None:
    figure = offscreen_figure()
    clusters(
        X, labels, metric=metric, names=data.axes if X is data.X else None, ax=figure.subplots()
    )
    save_figure(figure, path)


def _naming_column(data: Extract) -> int | None:
    """The first column of words, which most likely says what a row is."""
    if data.source.matrix is not None:
        return None
    for at, cells in enumerate(data.source.table[:200].columns[:30]):
        sample = Source("", pa.table({"": cells}))
        spare = data.source.table.column_names[at] not in (*data.choice.features, *data.choice.time)
        if (
            spare
            and is_text(plain(cells))
            and parse_numbers(sample, "", Reading(decimal=".")).bad.mean() > 0.5
        ):
            return at
    return None


def write_page(
    path: Path, data: Extract, X: Array, labels: Int64s, table: pa.Table, content: dict[str, Any]
) -> None:
    view = view_of(X, labels, content["settings"]["metric"], data.axes if X is data.X else None)
    rows, source = view.sample(MOST_POINTS), data.source
    details: dict[str, Any] = {"row": data.rows[rows] + 1}
    representatives = next(
        table[name] for name in table.column_names[::-1] if name.startswith("representative_row")
    )
    if table.num_columns > _MOST_CLUSTER_COLUMNS:
        table = table.drop_columns(data.axes)
    if (at := _naming_column(data)) is not None:
        cells, name = plain(source.table[at]).fill_null(""), source.names[at]
        details[f"{name} "] = [text[:80] for text in cells.take(data.rows[rows]).to_pylist()]
        table = table.add_column(2, f"example {name}", cells.take(representatives.to_numpy() - 1))
    listed = [list(record.values()) for record in records_of(table)]
    listing = {"columns": table.column_names, "rows": json.loads(to_json(listed))}
    write_report(
        path,
        view,
        rows,
        details,
        content | {"title": Path(data.source.name).name, "clusters": listing},
    )


def write_eps_plot(path: Path, swept: Sweep, eps: float, min_samples: int, metric: str) -> None:
    figure = offscreen_figure(figsize=(12, 4.5))
    left, right = figure.subplots(1, 2)
    curves.k_distance(swept.k_distances(), eps, ax=left)
    curves.sweep(swept, eps, ax=right)
    unit = " (m)" if metric == "geo" else ""
    left.set_ylabel(f"distance to neighbour {min_samples}{unit}")
    right.set_xlabel(f"eps{unit}")
    save_figure(figure, path)


def k_distance_image(X: Array, settings: Settings, eps: float | None) -> str | None:
    """As a data URL."""
    if settings.min_samples > len(X):
        return None
    distances = k_distances(
        X, settings.min_samples, settings.metric.name, sample=_CURVE_ROWS, n_jobs=settings.n_jobs
    )
    figure, image = offscreen_figure(figsize=(5, 3)), io.BytesIO()
    curves.k_distance(distances, eps, ax=figure.subplots())
    figure.savefig(image, format="png", dpi=130)
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
