"""The docs' code and the examples run, and print what they are shown to print."""

import doctest
import re
import runpy
import shlex
from pathlib import Path

import pytest

from densescan.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    (tmp_path / "examples").symlink_to(ROOT / "examples")


def marked(page):
    embeds_texts = "densescan.stories import" in page.read_text("utf-8")
    return pytest.param(page, id=page.name, marks=pytest.mark.download if embeds_texts else ())


@pytest.mark.parametrize("page", [marked(page) for page in PAGES])
def test_page(page):
    text = page.read_text("utf-8")
    flags = doctest.NORMALIZE_WHITESPACE
    assert doctest.testfile(str(page), False, optionflags=flags, encoding="utf-8").failed == 0
    names = {}
    for code in re.findall(r"```python\n(?!>>>)(.*?)```", text, re.DOTALL):
        exec(code, names)
    for command in re.findall(
        r"^densescan (.* examples/.*)", text.replace("\\\n", ""), re.MULTILINE
    ):
        assert main(shlex.split(command, comments=True)) == 0
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / link if link else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_two_rings(capsys):
    runpy.run_path("examples/two_rings.py")
    assert "DBSCAN: 2 clusters" in capsys.readouterr().out
    assert Path("two_rings.png").exists()
