"""The pictures that the command draws."""

from pathlib import Path

import pytest

from tests.support.commands import write


@pytest.mark.parametrize("eps", [0.001, 9])
def test_pictures_of_no_clusters_and_of_one(run, eps):
    write("in.csv", "$\\a$,y\n1,2\n1,3\n")
    line = f"cluster in.csv --columns '*' --eps {eps} --min-samples 2 --clusters c.geojson"
    assert run(f"{line} --plot p.png --report r.html").status == 0
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
