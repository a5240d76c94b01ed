"""One small table, saved in the ways that people save it."""

import gzip
import io
import json
import sys
from pathlib import Path

import laspy
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.support.commands import write

CLEAN = """\
name,Lat,Lon,when
Zürich,47.5,8.25,2025-03-14 09:00
Oerlikon,47.501,8.25,2025-03-14 09:20
São Paulo,-23.5,-46.625,2025-03-14 09:00
nowhere, ,,2025-03-14 09:00
Seebach,47.502,8.25,2025-03-14 13:00
"""
OPTIONS = "--eps 1km --min-samples 2 --time when --within 1h"
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def dated(spelling):
    return CLEAN.replace("2025-03-14", spelling)


TEXTS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "spaces after commas": CLEAN.replace(",", ", "),
    "title": "Stations, 2025\n\n" + CLEAN,
    "padded title": "Stations,,,\nExported,2025,,\n,,,\n" + CLEAN,
    "title above semicolons": "Stations, by name, 2025\n" + GERMAN,
    "separator line": "sep=;\n" + GERMAN,
    "blank rows": CLEAN.replace("\nSão", "\n\n  \n,,,\nSão") + ",,,\n\n",
    "trailing separators": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "short rows": HEADER + ",note\n" + BODY,
    "capitals": HEADER.upper().replace(",", " ,") + "\n" + BODY,
    "longer names": "name,stopLatitude,stop_lng,when\n" + BODY,
    "typographic minus": CLEAN.replace(",-", ",\u2212"),
    "compact dates": CLEAN.replace("2025-03-14 ", "20250314T")
    .replace(":00\n", "0000\n")
    .replace(":20", "2000"),
    "day first": dated("14/03/2025"),
    "month first": dated("3/14/25").replace(" 13:00", " 1:00 PM"),
    "dotted date": dated("14.03.2025"),
    "month name": dated("14 Mar 2025"),
    "zones": dated("2025/03/14")
    .replace("13:00", "09:00-04:00")
    .replace("09:00\n", "09:00Z\n")
    .replace("09:20", "10:20+01"),
}
FILES = {name: ("in.csv", text.encode()) for name, text in TEXTS.items()} | {
    "windows-1252": ("in.csv", CLEAN.encode("cp1252")),
    "utf-16": ("in.txt", CLEAN.replace(",", "\t").encode("utf-16")),
    "gzip": ("IN.CSV.GZ", gzip.compress(CLEAN.encode())),
}


def assert_right(run, name):
    facts = run(f"cluster {name} {OPTIONS} -o out.jsonl --json").facts
    rows = [json.loads(line) for line in Path("out.jsonl").read_text("utf-8").splitlines()]
    assert [row["cluster"] for row in rows] == [0, 0, -1, None, -1]
    assert "São Paulo" in rows[2].values()
    assert (facts["skipped"], facts["summary"][0]["duration_s"]) == (1, 1200)


@pytest.mark.parametrize(("name", "data"), FILES.values(), ids=list(FILES))
def test_text_files(run, name, data):
    Path(name).write_bytes(data)
    assert_right(run, name)


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert_right(run, "-")


@pytest.mark.parametrize("ending", ["parquet", "xlsx", "jsonl", "json", "geojson"])
def test_other_formats(run, ending):
    frame, name = pd.read_csv(io.StringIO(CLEAN), skipinitialspace=True), f"in.{ending}"
    if ending == "parquet":
        frame.assign(when=pd.to_datetime(frame["when"])).to_parquet(name)
    elif ending == "xlsx":
        with pd.ExcelWriter(name) as book:
            pd.DataFrame({"Read me": ["Stations"]}).to_excel(book, sheet_name="Notes")
            frame.assign(when=pd.to_datetime(frame["when"])).to_excel(book, index=False, startrow=2)
    elif ending == "geojson":
        points = [
            {"type": "Point", "coordinates": [row.Lon, row.Lat]} for row in frame.itertuples()
        ]
        points[3] = None
        pairs = zip(points, frame[["name", "when"]].to_dict("records"), strict=True)
        features = [{"type": "Feature", "geometry": g, "properties": p} for g, p in pairs]
        write(name, json.dumps({"type": "FeatureCollection", "features": features}))
    else:
        frame.to_json(name, orient="records", lines=ending == "jsonl")
    assert_right(run, name)


@pytest.mark.parametrize(
    ("text", "options", "centre"),
    [
        ("x;y\n1,234;0\n1,5;0\n", "", 1.367),
        ('x,y\n"1,234",0.5\n"1,236",0.5\n', "", 1235),
        ("x;y\n1.234;0,5\n1.236;0,5\n", "", 1235),
        ("x;y\n1 234,5;0\n1.235,5;0\n", "", 1235),
        ("x,y\n1.234,0\n1.236,0\n", "", 1.235),
        ("x;y\n1,234;0\n1,236;0\n", "--decimal comma", 1.235),
        ("x;y\n1,234;0\n1,236;0\n", "--decimal point", 1235),
        ("1,7\n2,7\n", "--columns 0", 1.5),
        (",n,x,y\n0,a,NA,NA\n1,b,1,7\n2,c,2,7\n", "--skip-invalid", 1.5),
        ("Title\nn,x,y,2019,2020,2021\na,1,7,1,1,1\nb,2,7,1,1,1\nc,1.5,7,1,1,1\n", "", 1.5),
        ("x y\n1  7\n2 7\n", "", 1.5),
        ('n\tx\ty\na\t1\t7\n"\t2\t7\n"\t6\t7\n', "", 3),
        ("x,y\n" + "\u22122.5,\u22121\n" * 40, "", -2.5),
        (",x,y\n0,1,7\n1,2,7\n", "", 1.5),
    ],
)
def test_numbers(run, text, options, centre):
    write("in.csv", text)
    facts = run(f"cluster in.csv --eps 9 --min-samples 2 --json {options}").facts
    assert facts["summary"][0][facts["columns"][0]] == pytest.approx(centre)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x;y\n1,234;0\n1,236;0\n", "--eps 1", "line 2, column 'x' is '1,234', which may have"),
        (dated("03/04/2025"), OPTIONS, "--date-order dmy, mdy or ymd"),
        (dated("25-03-14"), OPTIONS, "the year first or last"),
        (dated("2025-02-30"), OPTIONS, "line 2, column 'when' is '2025-02-30 09:00', not a date"),
        (CLEAN.replace("13:00", "13:00Z"), OPTIONS, "line 6 has a time zone but line 2 has none"),
        ("Title\n\n" + CLEAN.replace("47.501", "far"), OPTIONS, "line 5, column 'Lat' is 'far'"),
        (CLEAN.replace("47.502", "95"), OPTIONS, "line 6, column 'Lat' is '95', not a latitude"),
        (CLEAN.replace("Oerlikon", "Oerlikon, ZH"), OPTIONS, "line 3 has 5 cells"),
        ('x,y,note\n1,2,"open\n3,4,b\n', "--eps 1", "line 2 has a stray or unclosed quote"),
        ("n,x,y\na,1,2\nb,3,4\nTotal,4,6\n", "--eps 1", "line 4 is a row of totals"),
        ("lat,lon\n151.2,-33.8\n151.3,-33.9\n", "--eps 1km", "swapped"),
        ("a_lat,a_lon,b_lat,b_lon\n1,2,3,4\n", "--eps 1km", "--lat 'b_lat' --lon 'b_lon'"),
        ("x,y\n500000,4000000\n", "--eps 1km", "file's own units"),
        ("x,y\n500000,4000000\n", "--eps 1km --columns x,y", "file's own units"),
        ("lat,lon\n500000,4000000\n", "--eps 1km", "file's own units"),
        ("id,label,a\n1,2,3\n", "--eps 1", "--columns"),
        ("plate,along\n1,2\n", "--eps 1km", "no columns of those names"),
        ("x,y\n", "--eps 1", "no rows"),
        ("", "--eps 1", "empty"),
    ],
)
def test_refusals(run, text, options, message):
    write("in.csv", text)
    result = run(f"cluster in.csv {options} -o out.csv")
    assert result.refused(message), result.err
    assert not Path("out.csv").exists()


def test_an_overlong_line(run):
    Path("in.csv").write_bytes(b"x,y\n" + b"1," * 20_000_000)
    assert run("cluster in.csv --eps 1").refused("over 32 MB, which is the limit")


def test_a_column_that_is_out_of_range_is_passed_over(run):
    write("in.csv", "Latitude,Longitude,lat (deg),lon (deg)\n485200000,-1231700000,48.8,-123.2\n")
    assert run("cluster in.csv --eps 1km --json").facts["columns"] == ["lat (deg)", "lon (deg)"]


def test_skip_invalid_and_date_order(run):
    write("in.csv", dated("03/04/2025").replace("-23.5", "far"))
    facts = run(f"cluster in.csv {OPTIONS} --skip-invalid --date-order mdy --json").facts
    assert (facts["skipped"], facts["summary"][0]["start"]) == (2, "2025-03-04T09:00:00")


@pytest.mark.parametrize("name", ["in.jsonl", "in.json"])
def test_json_lines_keep_their_text(name, run):
    line = r'{"x": 1.10, "y": 1, "text": "cut \ud83d" }'
    write(name, f"{line}\n")
    assert run(f"cluster {name} --eps 1 --min-samples 1 -o out.jsonl").status == 0
    assert Path("out.jsonl").read_text("utf-8") == f'{line[:-2]}, "cluster": 0, "role": "core"}}\n'
    write("comma.jsonl", f"{line},\n")
    assert run("cluster comma.jsonl --eps 1").refused("line 1 goes on after its JSON")


@pytest.mark.parametrize("point_format", [0, 6])
def test_a_cloud_that_compresses_to_almost_nothing(point_format, run):
    cloud = laspy.create(point_format=point_format)
    cloud.x, cloud.y, cloud.z = np.zeros((3, 400_000))
    cloud.write("in.laz")
    assert run("cluster in.laz --eps 1 --json").facts["core"] == 400_000


@pytest.mark.parametrize("field", ["records", "extended records", "points", "chunks"])
def test_a_cloud_that_promises_billions_is_refused(field, run):
    cloud = laspy.create(point_format=6)
    cloud.x, cloud.y, cloud.z = np.eye(3)
    cloud.write("in.laz")
    data = bytearray(Path("in.laz").read_bytes())
    table = int.from_bytes(data[int.from_bytes(data[96:100], "little") :][:8], "little")
    at = {"records": 100, "extended records": 243, "points": 247, "chunks": table + 4}[field]
    data[at : at + 4] = b"\xff\xff\xff\x7f"
    Path("in.laz").write_bytes(data)
    assert run("cluster in.laz --eps 1").refused("cannot be right")


def test_a_date_past_pythons_range_in_an_unused_column(run):
    far = pa.array([2**62] * 3, pa.timestamp("us"))
    parquet.write_table(pa.table({"x": [0, 0, 9], "y": [0, 1, 9], "until": far}), "in.parquet")
    assert (
        run("cluster in.parquet --eps 1 --min-samples 2 -o out.parquet --json").facts["core"] == 2
    )
    assert parquet.read_table("out.parquet")["until"].combine_chunks().equals(far)
