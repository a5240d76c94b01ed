"""Assembles the page. Users' text reaches it only as JSON, and is shown only as text."""

import json
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from densescan.plot.view import View
from densescan.runtime.arrays import Array, Int64s
from densescan.runtime.extras import import_extra
from densescan.runtime.files import atomic_write

MOST_POINTS = 100_000


def check_available() -> None:
    import_extra("bokeh", "viz", "The report")


def write_report(
    path: Path,
    view: View,
    rows: Int64s,
    details: dict[str, Array | list[str]],
    content: dict[str, Any],
) -> None:
    """`content` has the title, the lines of text, the settings and the clusters, as plain JSON."""
    from bokeh.embed import json_item
    from bokeh.resources import Resources

    from densescan.report.map import TILE_HOST, cluster_boxes, map_figure

    content = content | {
        "map": json_item(map_figure(view, rows, details)),
        "geographic": view.geographic,
        "boxes": np.nan_to_num(cluster_boxes(view)).tolist(),
        "colours": view.colours.tolist(),
    }
    if len(rows) < len(view.labels):
        sampled = f"The picture shows a sample of {len(rows):,} points; the table counts all."
        content["lines"] = [*content["lines"], sampled]
    files = resources.files(__package__)
    parts = {
        "TILE_HOST": TILE_HOST,
        "SCRIPT": files.joinpath("page.js").read_text("utf-8"),
        "LIBRARY": "\n".join(
            Resources("inline", components=["bokeh", "bokeh-gl"], log_level="warn").js_raw
        ),
        "CONTENT": json.dumps(content).replace("<", "\\u003c"),
    }
    pieces = files.joinpath("page.html").read_text("utf-8").split("@@")
    with atomic_write(path) as file:
        file.writelines(
            (parts[piece] if at % 2 else piece).encode() for at, piece in enumerate(pieces)
        )
