"""Plots of clusters, curves and trees."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.sparse import csr_array

import densescan
from densescan import plot


@pytest.mark.parametrize(
    ("width", "form"),
    [(1, np.array), (2, pd.DataFrame), (3, np.array), (30, np.array), (30, csr_array)],
)
def test_the_plot_frames_the_clusters(width, form):
    labels = np.repeat([0, 1, -1], [50, 50, 1])
    X = np.random.default_rng(0).normal(size=(101, width)) + np.array([0, 10, 500])[labels, None]
    ax = plot.clusters(form(X), labels, ax=Figure().subplots())
    points, hulls = ax.collections
    assert (len(points.get_offsets()), len(hulls.get_paths())) == (101, 2)
    assert np.ptp(ax.get_xlim()) < np.ptp(points.get_offsets()[:, 0]) / 10
    assert ax.get_title("left").startswith("2 clusters in 101 points")


def test_a_map_is_not_torn_at_the_antimeridian():
    ax = plot.clusters([[0, 179], [1, -179]], [0, 0], metric="geo", ax=Figure().subplots())
    assert np.ptp(ax.get_xlim()) < 5


def test_curves_and_trees():
    X = np.random.default_rng(0).normal(size=(600, 2)) + 9 * (np.arange(600) % 3)[:, None]
    axes = iter(Figure().subplots(4))
    distances = densescan.k_distances(X)
    assert plot.k_distance(distances, 0.5, ax=next(axes)).lines[0].get_ydata().tolist() == sorted(
        distances
    )
    assert plot.sweep(densescan.sweep(X), 0.5, ax=next(axes)).lines[0].get_ydata()[-1] == 0
    assert (
        len(plot.reachability(densescan.OPTICS().fit(X), ax=next(axes)).collections[0].get_paths())
        == 600
    )
    assert len(plot.condensed_tree(densescan.HDBSCAN(100).fit(X), ax=next(axes)).collections) == 5
