"""The commands' options and outputs."""

import io
import json
import shlex
from pathlib import Path

import laspy
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet

import densescan
from tests.support.commands import write
from tests.support.paths import EXAMPLES

TOWNS, TREES = (shlex.quote(str(EXAMPLES / name)) for name in ("towns.csv", "trees.laz"))
CSV = 'id,x,y,note\n007,0,0,"a, ""b"""\nNA,0,1.0,É\n12345678901234567890,0,2,\n4,9,9,=1+1\n5,,9,z\n'
FIT = "cluster in.csv --eps 1 --min-samples 3"
ROLES = ["border", "core", "border", "noise", "skipped"]


@pytest.fixture(autouse=True)
def input_file(run):
    write("in.csv", CSV)


def labels_of(run, line):
    result = run(f"{line} -o -")
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out))["cluster"].fillna(-2).tolist()


def test_csv_comes_back_as_it_was(run):
    result = run(f"{FIT} -o out.csv")
    assert "1 cluster in 4 rows\n1 core, 2 border, 1 noise (25.0%)\n1 row skipped" in result.out
    added = ["cluster,role", "0,border", "0,core", "0,border", "-1,noise", ",skipped"]
    expected = [f"{old},{new}" for old, new in zip(CSV.splitlines(), added, strict=True)]
    assert Path("out.csv").read_text("utf-8").splitlines() == expected
    assert "cluster_2 and role_2" in run("cluster out.csv --eps 1 -o again.csv").err


@pytest.mark.parametrize("ending", ["tsv", "csv.gz", "parquet", "jsonl", "geojson", "npy"])
def test_every_format_keeps_the_cells_and_can_be_read_again(run, ending):
    assert run(f"{FIT} -o out.{ending}").status == 0
    assert (
        run(f"cluster out.{ending} --columns x,y --eps 1 --min-samples 3 -o back.csv").status == 0
    )
    before, after = (
        pd.read_csv(name, dtype=str, na_filter=False) for name in ("in.csv", "back.csv")
    )
    if ending not in ("tsv", "csv.gz"):
        before["note"] = before["note"].replace("=1+1", "'=1+1")
    assert after[["id", "note"]].equals(before[["id", "note"]])
    assert after["role"].tolist() == after["role_2"].tolist() == ROLES
    assert after["cluster"].tolist() == ["0", "0", "0", "-1", "-2" if ending == "npy" else ""]


def test_only_numbers_become_numbers(run):
    write("v.csv", "lat,lon,version,count\n48.10,11.5,1.10,3\n")
    run("cluster v.csv --columns lat,lon --eps 1 -o v.geojson")
    (feature,) = json.loads(Path("v.geojson").read_text("utf-8"))["features"]
    assert feature["geometry"]["coordinates"] == [11.5, 48.1]
    assert list(feature["properties"].values())[:4] == [48.1, 11.5, "1.10", 3]


def test_parquet_keeps_its_types(run):
    table = pa.table({"x": pa.array([0, 1], pa.int8()), "y": [0.5, 0.5], "tags": [[1], None]})
    parquet.write_table(table.replace_schema_metadata({"geo": "{}"}), "in.parquet")
    assert run("cluster in.parquet --eps 1 -o out.parquet").status == 0
    back = parquet.read_table("out.parquet")
    assert back.select(table.column_names).equals(table)
    assert back.schema.metadata[b"geo"] == b"{}"
    assert labels_of(run, "cluster in.parquet --eps 1") == [-1, -1]


def test_a_point_cloud_keeps_its_header(run):
    assert run(f"cluster {TREES} --where 'z > 440' --eps 6 -o out.laz").status == 0
    before, after = laspy.read(EXAMPLES / "trees.laz"), laspy.read("out.laz")
    assert_array_equal(
        [after.header.scales, after.header.offsets], [before.header.scales, before.header.offsets]
    )
    assert {vlr.record_data_bytes() for vlr in before.vlrs} <= {
        vlr.record_data_bytes() for vlr in after.vlrs
    }
    assert all(
        np.array_equal(after[name], before[name]) for name in before.point_format.dimension_names
    )
    high = np.asarray(before.z) > 440
    assert_array_equal(after["cluster"][high], densescan.DBSCAN(6).fit_predict(before.xyz[high]))
    assert set(after["cluster"][~high]) == {-2}


def test_a_table_becomes_a_point_cloud(run):
    write("xyz.csv", "x,y,z,heat\n636000.01,850000.02,400.5,7\n636001,850000,401,8\n")
    assert run("cluster xyz.csv --eps 2 --min-samples 2 -o out.las").status == 0
    cloud = laspy.read("out.las")
    assert_allclose(cloud.xyz[0], [636000.01, 850000.02, 400.5], rtol=1e-15)
    assert (cloud["heat"].tolist(), cloud["cluster"].tolist()) == ([7, 8], [0, 0])


STOPS = """\
x,y,kind,w,t,Stop no
0,0,bus,1,2025-01-01 00:00,1
1,0,bus ,1,2025-01-01 00:30,2
2,0,tram,1,2025-01-01 01:00,3
10,0,tram,1,2025-01-01 00:00,4
11,0,tram,1,2025-01-01 05:00,5
30,0,bus,2,2025-01-02 00:00,6
"""


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ("", [0, 0, 0, 1, 1, -1]),
        ("--weight w", [0, 0, 0, 1, 1, 2]),
        ("--by kind", [0, 0, -1, 1, 1, -1]),
        ("--time t --within 30min", [0, 0, 0, -1, -1, -1]),
        ("--time t --within 1d --min-duration 5h", [-1, -1, -1, 0, 0, -1]),
        ("--min-cluster-size 3 --assign-noise", [0] * 6),
        ("--method hdbscan", [0, 0, 0, 1, 1, -1]),
        ("--method optics --assign-noise", [0, 0, 0, 1, 1, 1]),
        ("--assign-noise", [0, 0, 0, 1, 1, 1]),
        ("--scale standard", [0, 0, 0, 0, 0, -1]),
        ("--where 'x >= 1 AND not `stop no` = 6'", [-2, 0, 0, 1, 1, -2]),
        ("--where \"kind in ('bus', 'a=b') or t >= '2025-01-01T05:00'\"", [0, 0, -2, -2, -1, -1]),
        ("--where \"x > '9'\"", [-2, -2, -2, 0, 0, -1]),
        ("--where '-1 < x < 2'", [0, 0, -2, -2, -2, -2]),
    ],
)
def test_options(run, options, labels):
    write("stops.csv", STOPS)
    assert labels_of(run, f"cluster stops.csv --eps 1 --min-samples 2 {options}") == labels


def test_predict_applies_the_saved_steps(run):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(300, 4)) + 9 * rng.integers(3, size=(300, 1))) * [1, 100, 1e4, 0.01]
    frame = pd.DataFrame(X, columns=list("abcd")).assign(kind=rng.choice(["p", "q"], 300))
    frame.to_csv("fit.csv", index=False)
    frame.iloc[::-1, ::-1].to_parquet("new.parquet")
    fitted = labels_of(
        run, "cluster fit.csv --columns a,b,c,d --scale robust --pca 2 --by kind --eps 0.2 --save m"
    )
    assert max(fitted) == 5
    assert labels_of(run, "predict m new.parquet") == fitted[::-1]
    assert densescan.load("m").predict(frame[list("abcd")], groups=frame["kind"]).tolist() == fitted
    assert run("predict m in.csv").refused("no column 'a'")


def test_eps_is_chosen_and_can_be_typed_again(run):
    eps = run(f"eps {TOWNS} --json --plot eps.png").facts["eps"]
    assert f"Suggested: --eps {eps:g}m" in run(f"eps {TOWNS}").out
    assert f"Chose --eps {eps:g}m" in run(f"cluster {TOWNS}").out
    assert labels_of(run, f"cluster {TOWNS}") == labels_of(run, f"cluster {TOWNS} --eps {eps}m")
    assert Path("eps.png").exists()


def test_a_saved_hdbscan_predicts_its_own_labels(run):
    fitted = labels_of(run, f"cluster {TOWNS} --method hdbscan --save m")
    assert labels_of(run, f"predict m {TOWNS}") == fitted


def test_the_table_of_clusters_is_valid_input(run):
    first = run(f"cluster {TOWNS} --eps 10km --by country --clusters c.csv --json").facts
    assert pd.read_csv("c.csv")["size"].sum() == first["core"] + first["border"]
    assert run("cluster c.csv --eps 500km --weight size --json").facts["rows"] == first["clusters"]


def test_a_group_named_like_a_formula_stays_text(run):
    run("cluster in.csv --eps 1 --min-samples 1 --by note --clusters c.csv")
    assert pd.read_csv("c.csv")["note"].tolist()[-1] == "'=1+1"


@pytest.mark.parametrize(
    "places",
    [
        [(10, 20)] * 2,
        [(10, 20), (10, 20.01)],
        [(-17, 179.999), (-17, -179.999)],
        [(89.999, 0), (89.999, 180)],
        [(5, 359.999), (5, 0.001)],
    ],
)
def test_outlines_are_valid_and_hold_their_points(run, places):
    pd.DataFrame(places, columns=["lat", "lon"]).to_csv("p.csv", index=False)
    assert run("cluster p.csv --eps 2km --min-samples 2 --clusters c.geojson").status == 0
    (feature,) = json.loads(Path("c.geojson").read_text("utf-8"))["features"]
    outline = shapely.geometry.shape(feature["geometry"])
    assert outline.is_valid
    assert 0 < outline.area < 3
    assert shapely.box(-180, -90, 180, 90).covers(outline)
    assert all(
        outline.covers(shapely.Point((lon + 180) % 360 - 180, lat)) or lon == 180
        for lat, lon in places
    )
    assert run("cluster c.geojson --eps 1km --json").facts["rows"] == 1


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ("--eps 900km", "holds 75%"),
        ("--eps 1m", "100% of the rows are noise"),
        ("--eps 1m", "exactly 0,0"),
    ],
)
def test_warnings(run, options, warning):
    assert warning in run(f"cluster in.csv --lat x --lon y --min-samples 2 {options}").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.csv --eps 1", "no such file"),
        ("in.csv --columns x,z --eps 1", "no column 'z'"),
        ("in.csv --eps 0", "eps must be"),
        ("in.csv --eps 1 --min-samples many", "'many'"),
        ("in.csv --columns x,y --eps 1 --metric haversine", "line 5, column 'x' is 9.0"),
        ("in.csv --lat x --eps 1km", "--lon"),
        ("in.csv --eps 1 -o in.csv", "already an input"),
        ("in.csv --eps 1 --clusters out.csv", "already an output"),
        ("in.csv --eps 1 -o out.docx", "must end in"),
        ("in.csv --eps 1 -o out.las", "x, y and z"),
        ("in.csv --eps 1 --time x", "--within"),
        ("in.csv --eps 1 --time x --within 1h", "times are numbers"),
        ("in.csv --method hdbscan --by note", "--method hdbscan does not go with --by"),
        ("in.csv --weight x", "Give eps (--eps)"),
        ("in.csv --eps 1 --pca 3", "3 components"),
        ("in.csv --eps 1km --scale robust", "do not go with"),
        ("in.csv --eps 1 --where 'x + 1 > 2'", "not understood"),
        ("in.csv --eps 1 --where 'x > 99'", "no rows left"),
    ],
)
def test_errors_are_one_line_and_leave_nothing(run, tmp_path, arguments, message):
    result = run(f"cluster -o out.csv {arguments}")
    assert result.refused(message), result.err
    assert result.err.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
    assert Path("in.csv").read_text("utf-8") == CSV
