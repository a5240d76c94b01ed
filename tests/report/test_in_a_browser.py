"""The report, in a real browser."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from densescan.report import page as report_page

HOSTILE = "</script><img src=x onerror=alert(1)>@@SCRIPT@@ $$x$$"


@pytest.mark.browser
def test_the_report_works_offline(run, monkeypatch):
    from playwright.sync_api import sync_playwright  # `make test` does not install it.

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
