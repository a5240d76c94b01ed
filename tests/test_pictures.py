"""Plots, and the report in a real browser."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright
from scipy.sparse import csr_array

import densescan
from densescan import plot
from densescan.report import page as report_page

HOSTILE = "</script><img src=x onerror=alert(1)>@@SCRIPT@@ $$x$$"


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


@pytest.mark.parametrize("eps", [0.001, 9])
def test_pictures_of_no_clusters_and_of_one(run, eps):
    Path("in.csv").write_text("$\\a$,y\n1,2\n1,3\n")
    line = f"cluster in.csv --columns '*' --eps {eps} --min-samples 2 --clusters c.geojson"
    assert run(f"{line} --plot p.png --report r.html").status == 0
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(not (shutil.which("chromium") or os.environ.get("CI")), reason="needs chromium")
def test_the_report_works_offline(run, monkeypatch):
    monkeypatch.setattr(report_page, "MOST_POINTS", 50)
    rng = np.random.default_rng(0)
    places = (
        np.repeat([[48, 16], [47, 15], [-40, -100]], [40, 60, 1], axis=0)
        + rng.random((101, 2)) / 99
    )
    frame = pd.DataFrame(places, columns=["lat", "lon"]).assign(**{HOSTILE: HOSTILE})
    frame.to_csv("in.csv", index=False)
    assert run("cluster in.csv --eps 2km --report r.html").status == 0

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, problems, requests = browser.new_page(offline=True), [], []
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.route("http*://**", lambda route: requests.append(route.request.url) or route.abort())
        page.goto(Path("r.html").resolve().as_uri())
        page.wait_for_selector("body[data-ready]")

        def width():
            return page.evaluate("model('map').x_range.end - model('map').x_range.start")

        opening = width()
        assert opening < 1e6  # Metres: the stray point is an ocean away.
        assert page.locator("tbody td:first-child").all_inner_texts() == ["1", "0"]
        page.locator("th", has_text="size").click()
        assert page.locator("tbody td:first-child").all_inner_texts() == ["0", "1"]
        page.locator("tbody tr").first.click()
        assert width() < opening / 10
        assert HOSTILE in page.locator("tr[aria-selected=true] td").all_inner_texts()
        assert "sample" in page.inner_text("#lines")
        assert (problems, requests) == ([], [])
        with page.expect_request("https://*/**"):
            page.check("#base")
        browser.close()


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
