"""Pictures that help to choose eps, and the hierarchies of OPTICS and HDBSCAN."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from densescan.algorithms.hierarchy.condense import condense
from densescan.inputs.devices import to_host
from densescan.plot.canvas import axes_or_new
from densescan.plot.view import NOISE_COLOUR, PALETTE
from densescan.runtime.arrays import sample_rows

_MOST_POINTS = 4000
_MOST_BRANCHES = 300


def _mark(draw_line: Any, eps: float | None, ax: Any) -> None:
    if eps is not None:
        draw_line(eps, color=PALETTE[3], linestyle="--", linewidth=1, label=f"eps = {eps:.4g}")
        ax.legend(frameon=False, loc="upper left")


def k_distance(distances: ArrayLike, eps: float | None = None, *, ax: Any = None) -> Any:
    """Draw the sorted k-distances. The rows below the line of `eps` are core.

    Parameters
    ----------
    distances : array-like of shape (n_samples,)
        What `densescan.k_distances` returned.
    eps : float, default=None
        A value to mark with a dashed line.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default a new figure is made.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.
    """
    ax, ranked = axes_or_new(ax), np.sort(to_host(distances))
    shown = np.unique(np.linspace(0, len(ranked) - 1, _MOST_POINTS).astype(int))
    ax.plot(100 * (shown + 1) / len(ranked), ranked[shown], color=PALETTE[0])
    finite = ranked[np.isfinite(ranked)]
    if len(finite) and (top := max(1.5 * np.quantile(finite, 0.98), 1.5 * (eps or 0))):
        ax.set_ylim(0, top)
    ax.set(xlabel="rows that are core (%)", ylabel="distance to the k-th neighbour", xlim=(0, 100))
    _mark(ax.axhline, eps, ax)
    return ax


def sweep(result: Any, eps: float | None = None, *, ax: Any = None) -> Any:
    """Draw the number of clusters, the noise and the largest cluster against eps.

    Parameters
    ----------
    result : Sweep
        What `densescan.sweep` returned.
    eps : float, default=None
        A value to mark with a dashed line.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default a new figure is made.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.
    """
    ax, table = axes_or_new(ax), result.table()
    for column, name, colour in (
        ("noise_share", "noise", NOISE_COLOUR),
        ("largest_share", "largest cluster", PALETTE[1]),
    ):
        ax.plot(table["eps"], 100 * table[column], color=colour, label=name)
    ax.set(xscale="log", xlabel="eps", ylabel="rows (%)")
    counts = ax.twinx()
    counts.plot(table["eps"], table["clusters"], color=PALETTE[0])
    counts.set_ylabel("clusters", color=PALETTE[0])
    counts.set_ylim(0)
    counts.spines["top"].set_visible(False)
    _mark(ax.axvline, eps, ax)
    ax.legend(frameon=False, loc="center right")
    return ax


def reachability(model: Any, *, ax: Any = None) -> Any:
    """Draw the reachability of the rows in their order. Each valley is a cluster.

    Parameters
    ----------
    model : OPTICS
        A fitted estimator.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default a new figure is made.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.
    """
    ax, places = axes_or_new(ax), sample_rows(len(model.ordering_), _MOST_POINTS)
    # Each bar is the highest of its stretch, so that no wall between valleys is lost.
    heights = np.maximum.reduceat(model.reachability_[model.ordering_], places)
    finite, labels = heights[np.isfinite(heights)], model.labels_[model.ordering_[places]]
    top = 1.2 * np.quantile(finite, 0.995) if finite.any() else 1
    colours = np.where(labels < 0, NOISE_COLOUR, np.take(PALETTE, labels, mode="wrap"))
    ax.vlines(places, 0, heights.clip(max=top), colours, linewidths=max(700 / len(places), 0.5))
    ax.set(xlabel="place in the ordering", ylabel="reachability", ylim=(0, top))
    return ax


def condensed_tree(model: Any, *, ax: Any = None) -> Any:
    """Draw the tree of clusters. A branch is as wide as its rows, and in colour if selected.

    Parameters
    ----------
    model : HDBSCAN
        A fitted estimator.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default a new figure is made.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.
    """
    ax, fitted = axes_or_new(ax), model._fitted()
    dendrogram = fitted.dendrogram
    tree, labels = condense(dendrogram, model.min_cluster_size), fitted.labels[dendrogram.rows]
    levels = tree.exits[(tree.exits > 0) & (tree.exits < np.inf)]
    low, high = (
        (levels.min() / 1.1, max(levels.max(), dendrogram.gaps[np.isfinite(dendrogram.gaps)].max()))
        if len(levels)
        else (1, 2)
    )
    starts = np.full(len(tree.parents), len(labels))
    np.minimum.at(starts, tree.homes, np.arange(len(labels)))
    for child, parent in enumerate(tree.parents[:-1]):
        starts[parent] = min(starts[parent], starts[child])
    middles, ends = starts + tree.sizes / 2, np.stack([tree.deaths, tree.births]).clip(low, high)
    for cluster in np.argsort(-tree.sizes)[:_MOST_BRANCHES]:
        run = slice(starts[cluster], starts[cluster] + tree.sizes[cluster])
        heights = np.geomspace(ends[0, cluster], ends[1, cluster], 40)
        half = np.sort(tree.exits[run]).searchsorted(heights * (1 + 1e-12), "right") / 2
        label = labels[run].max() if labels[run].min() == labels[run].max() else -1
        colour = NOISE_COLOUR if label < 0 else PALETTE[label % len(PALETTE)]
        ax.fill_betweenx(
            heights, middles[cluster] - half, middles[cluster] + half, color=colour, linewidth=0.5
        )
    ax.set(yscale="log", ylabel="distance", xlabel="rows", xlim=(0, len(labels)))
    return ax
