"""Clusters in colour, with noise in grey."""

from typing import Any

import numpy as np

from densescan.plot.canvas import axes_or_new, matplotlib
from densescan.plot.view import view_of

_MOST_POINTS = 200_000
_NUMBERED = 8


def clusters(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    names: Any = None,
    hulls: bool = True,
    ax: Any = None,
) -> Any:
    """Draw the points, coloured by cluster, with noise in grey.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n_samples, n_features)
        Three columns are seen from above, and more by their first two principal components.
    labels : array-like of shape (n_samples,)
        Each row's cluster. A negative label is noise.
    metric : str, default="euclidean"
        With "geo" or "haversine", the picture is a map.
    names : sequence of str, default=None
        The labels of the axes. By default they are the names of the table's columns.
    hulls : bool, default=True
        Whether to draw an outline round each cluster.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default a new figure is made.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.
    """
    view, ax = view_of(X, labels, metric, names), axes_or_new(ax)
    rows, (low, high) = view.sample(_MOST_POINTS), view.frame()
    palette = matplotlib("colors").to_rgba_array(view.colours)
    size, shown = float(np.clip(40_000 / len(rows), 0.8, 22)), view.labels[rows]
    sizes = np.where(shown < 0, 0.6 * size, size)
    ax.scatter(*view.xy[rows].T, c=palette[shown], s=sizes, linewidths=0, rasterized=True)
    if hulls and (shapes := view.hulls()):
        colours = palette[list(shapes)]
        style = {"facecolors": colours * [1, 1, 1, 0.12], "edgecolors": colours, "linewidths": 0.6}
        ax.add_collection(matplotlib("collections").PolyCollection(shapes.values(), **style))
    halo = [matplotlib("patheffects").withStroke(linewidth=2.5, foreground="white")]
    numbered: list[Any] = []
    for label in view.by_size[:_NUMBERED]:
        middle = np.median(view.xy[view.labels == label], axis=0)
        if all((np.abs(middle - other) > (high - low) / 25).any() for other in numbered):
            ax.annotate(label, middle, (5, 5), textcoords="offset points", path_effects=halo)
            numbered.append(middle)

    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    if view.geographic:
        ax.set_aspect(1 / max(np.cos(np.radians((low[1] + high[1]) / 2)), 0.1))
        ax.xaxis.set_major_formatter(lambda lon, _: f"{(lon + 180) % 360 - 180:.7g}°")
        ax.yaxis.set_major_formatter(lambda lat, _: f"{lat:.7g}°")
    elif 0.2 < (high[0] - low[0]) / (high[1] - low[1]) < 5:
        ax.set_aspect(1)
    ax.set_xlabel(view.axis_names[0], parse_math=False)
    ax.set_ylabel(view.axis_names[1], parse_math=False)
    title = f"{len(view.by_size):,} clusters in {len(view.labels):,} points"
    title += f", {np.mean(view.labels < 0):.0%} noise (grey)"
    inside = ((view.xy >= low) & (view.xy <= high)).all(axis=1)
    framed = np.count_nonzero(np.bincount(view.labels[inside & (view.labels >= 0)]))
    if beyond := len(view.by_size) - framed:
        title += f"; {beyond:,} far off, not shown"
    elif not inside.all():
        title += f"; {np.count_nonzero(~inside):,} beyond the frame"
    ax.set_title(
        title + (f"; {len(rows):,} drawn" if len(rows) < len(view.labels) else ""), loc="left"
    )
    return ax
