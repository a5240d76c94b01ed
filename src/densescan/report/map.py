"""The report's scatter or map, on Bokeh."""

from typing import Any

import numpy as np
from bokeh import models, plotting
from bokeh.transform import linear_cmap

from densescan.plot.view import NOISE_COLOUR, PALETTE, View
from densescan.runtime.arrays import Array, Doubles, Int64s

TILE_HOST = "https://basemaps.cartocdn.com"
_MERCATOR_RADIUS = 6_378_137


def projected(view: View, xy: Doubles) -> Doubles:
    if not view.geographic:
        return xy
    lon, lat = np.radians(xy[:, 0]), np.radians(xy[:, 1].clip(-89, 89))
    return _MERCATOR_RADIUS * np.column_stack([lon, np.arcsinh(np.tan(lat))])


def cluster_boxes(view: View) -> Doubles:
    """[label]: the lowest and highest corner of each cluster, as drawn."""
    xy, corners = projected(view, view.xy), []
    for pick, start in ((np.minimum, np.inf), (np.maximum, -np.inf)):
        for axis in xy.T:
            corners.append(np.full(view.labels.max() + 2, start))
            pick.at(corners[-1], view.labels, axis)
    return np.column_stack(corners)[:-1]


def map_figure(view: View, rows: Int64s, details: dict[str, Array | list[str]]) -> Any:
    """`details` are shown when the pointer is on one of these rows."""
    (low, high) = projected(view, view.frame())
    axis_type = "mercator" if view.geographic else "linear"
    figure = plotting.figure(
        name="map",
        x_range=(low[0], high[0]),
        y_range=(low[1], high[1]),
        x_axis_type=axis_type,
        y_axis_type=axis_type,
        tools="pan,wheel_zoom,box_zoom,reset",
        active_scroll="wheel_zoom",
        output_backend="webgl",
        sizing_mode="stretch_both",
    )
    figure.toolbar.logo, figure.grid.grid_line_color = None, "#eef0f2"
    for axis, name in zip((figure.xaxis, figure.yaxis), view.axis_names, strict=True):
        axis.axis_label, axis.axis_label_text_font_style = models.PlainText(name), "normal"
    if view.geographic:
        credit = "© OpenStreetMap contributors, © CARTO"
        tiles = models.WMTSTileSource(
            url=TILE_HOST + "/light_all/{Z}/{X}/{Y}.png", attribution=credit, max_zoom=20
        )
        figure.add_tile(tiles, name="tiles", visible=False)

    palette, colours = [NOISE_COLOUR, *PALETTE], view.colours
    hulls = {label: projected(view, ring) for label, ring in view.hulls().items()}
    xs, ys = ([ring[:, axis] for ring in hulls.values()] for axis in (0, 1))
    figure.patches(xs, ys, color=colours[list(hulls)].tolist(), fill_alpha=0.1, line_alpha=0.7)
    labels, (x, y) = view.labels[rows], projected(view, view.xy[rows]).T.copy()
    shades = np.array([palette.index(colour) for colour in colours], np.uint8)[labels]
    columns = {"x": x, "y": y, "label": labels.astype(np.int32), "shade": shades}
    columns |= {f"detail{at}": values for at, values in enumerate(details.values())}
    points = figure.scatter(
        "x",
        "y",
        source=models.ColumnDataSource(columns, name="points"),
        size=float(np.clip(500 / len(rows) ** 0.5, 2.5, 8)),
        fill_color=linear_cmap("shade", palette, -0.5, len(palette) - 0.5),
        line_color=None,
    )
    points.nonselection_glyph = None
    box = {"left": 0, "right": 0, "bottom": 0, "top": 0, "line_color": "black", "line_alpha": 0.9}
    figure.add_layout(models.BoxAnnotation(name="chosen", visible=False, fill_alpha=0, **box))
    tips = [("cluster", "@label"), *((name, f"@detail{at}") for at, name in enumerate(details))]
    figure.add_tools(
        models.HoverTool(renderers=[points], tooltips=tips, limit=3, visible=False),
        models.TapTool(renderers=[points], visible=False),
    )
    return figure
