"""`densescan cluster`, as typed."""

import shlex

import numpy as np
import pandas as pd
import pytest

from densescan.cli.main import main

CSV = "id,x,y\n007,0,0\nNA,0,1.0\nÉ,0,2\n4,9,9\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(CSV)

    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as exit_:
            status = exit_.code
        return status, *capsys.readouterr()

    return run


def test_csv_comes_back_as_it_was(run, tmp_path):
    status, out, _ = run("cluster in.csv --columns x,y --eps 1 --min-samples 3 -o out.csv")
    assert status == 0
    assert out.startswith("1 cluster in 4 rows\n1 core, 2 border, 1 noise (25.0%)\n")
    assert (tmp_path / "out.csv").read_text() == (
        "id,x,y,cluster,role\n007,0,0,0,border\nNA,0,1.0,0,core\nÉ,0,2,0,border\n4,9,9,-1,noise\n"
    )


@pytest.mark.parametrize(
    "arguments",
    ["in.parquet --columns X,y --eps 1", "in.npy --eps 1", "in.csv --lat y --lon x --eps 112km"],
)
def test_formats(run, arguments):
    frame = pd.read_csv("in.csv")
    frame.to_parquet("in.parquet")
    np.save("in.npy", frame[["x", "y"]].to_numpy())
    assert run(f"cluster {arguments} --min-samples 3 -o out.parquet")[0] == 0
    assert pd.read_parquet("out.parquet")["cluster"].tolist() == [0, 0, 0, -1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.csv --columns x --eps 1", "no file missing.csv"),
        ("in.csv --columns x,z --eps 1", "no column 'z'"),
        ("in.csv --columns id --eps 1", "row 2, column 'id' is 'NA'"),
        ("in.csv --columns x --eps 0", "eps must be"),
        ("in.csv --columns x --eps 1 --min-samples many", "'many'"),
        ("in.csv --columns x,y --eps 1 --metric haversine", "row 4, column 'x' is 9.0"),
        ("in.csv --lat x --eps 1km", "--lon"),
        ("in.csv --eps 1", "--columns"),
        ("in.csv --columns x --eps 1 -o in.csv", "is the input"),
    ],
)
def test_errors_are_one_line_and_leave_nothing(run, tmp_path, arguments, message):
    status, out, err = run(f"cluster -o out.csv {arguments}")
    assert status != 0
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
    assert (tmp_path / "in.csv").read_text() == CSV
