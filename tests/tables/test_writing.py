"""What the commands write: values, types, roles and destinations."""

import io
import json
import os
import stat
import threading
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from threadpoolctl import threadpool_info

import densescan
from densescan.cli import pictures
from densescan.tables.extract import Choice
from densescan.tables.source import Reading
from tests.support.commands import write

FIT = "--eps 2 --min-samples 2"


@pytest.mark.parametrize(
    ("text", "options", "columns"),
    [
        (
            "x;y;p\n1.234;2.500;0,5\n1.235;2.501;1,25\n987;2.502;3,5",
            "",
            {"x": [1234, 1235, 987], "p": [0.5, 1.25, 3.5]},
        ),
        ("x;y;n\n0,5;1;1.234\n1,5;1;2.345", "", {"x": [0.5, 1.5], "n": ["1.234", "2.345"]}),
        ('x,y,w\n1,1,"1,234"\nNA,0.5,2', "--weight w --decimal point", {"w": [1234, 2]}),
        ("x;y;t\n1;1;1.000\n1;1;2.000", "--time t --within 1 --decimal comma", {"t": [1000, 2000]}),
        ('x,y,a,b\n1,1,nan,"1,2"\n1,2,inf,"3,4"', "", {"a": ["nan", "inf"], "b": ["1,2", "3,4"]}),
        ("x,y\n1,1\noops,2", "--skip-invalid", {"x": ["1", "oops"]}),
    ],
)
@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_what_is_written_is_what_was_clustered(run, text, options, columns, ending):
    write("in.csv", text)
    assert run(f"cluster in.csv {FIT} {options} -o out.{ending}").status == 0
    if ending == "parquet":
        rows = parquet.read_table("out.parquet").to_pylist()
    else:
        rows = list(map(json.loads, Path("out.jsonl").read_text("utf-8").splitlines()))
    assert {name: [row[name] for row in rows] for name in columns} == columns


@pytest.mark.parametrize("ending", ["jsonl", "parquet", "xlsx", "csv"])
def test_text_does_not_become_a_formula(run, ending):
    risky, safe = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "\t=1"], ["-1e-5", "+7", "a=b", "-"]
    frame = pd.DataFrame({"x": -1.5, "y": -2, "=name": risky + safe})
    if ending == "xlsx":
        book = openpyxl.Workbook()
        for row in [list(frame), *frame.to_numpy().tolist()]:
            book.active.append(row)
            book.active.cell(book.active.max_row, 3).data_type = "s"
        book.save("in.xlsx")
    elif ending == "jsonl":
        frame.to_json("in.jsonl", orient="records", lines=True)
    else:
        getattr(frame, f"to_{ending}")(f"in.{ending}", index=False)
    rows, mark = run(f"cluster in.{ending} {FIT} -o -").rows, "" if ending == "csv" else "'"
    assert [row[f"{mark}=name"] for row in rows] == [mark + text for text in risky] + safe
    assert (rows[0]["x"], rows[0]["y"]) == ("-1.5", "-2")


@pytest.mark.parametrize("options", ["", "--method optics", "--min-cluster-size 3"])
def test_assigned_noise_keeps_its_role(run, options):
    write("in.csv", "x\n0\n1\n2\n30\n")
    result = run(
        f"cluster in.csv --columns x --eps 1 --min-samples 2 --assign-noise {options} -o -"
    )
    assert (result.labels, result.rows[-1]["role"]) == ([0] * 4, "noise")
    assert "1 noise" in result.err


@pytest.mark.parametrize(
    "keys",
    [
        pa.array([7, 7, 2**40, 2**40]),
        pa.array([1, 1, 2, 2], pa.int8()),
        pa.array([1, 1, 2, 2], pa.int32()).cast(pa.date32()),
        pa.array([True, True, False, False]),
        pa.array(["1", "1", "2", "2"]),
        pa.array(["a", "a", "b", "b"]).dictionary_encode(),
    ],
)
def test_keys_keep_their_type(run, keys):
    parquet.write_table(
        pa.table({"x": [0] * 4, "y": [0] * 4, "k": keys, "j": [3] * 4}), "in.parquet"
    )
    assert run(f"cluster in.parquet {FIT} --by k,j --clusters c.parquet").status == 0
    written = parquet.read_table("c.parquet")["k"]
    assert (written.type, written.to_pylist()) == (keys.type, keys.to_pylist()[::2])


@pytest.mark.parametrize(("a", "b", "keys"), [("7", "8", [7, 8]), ("007", "7", ["007", "7"])])
def test_keys_of_a_csv_join_back(run, a, b, keys):
    write("in.csv", "x,y,k\n" + f"0,0,{a}\n0,0,{b}\n" * 2)
    run(f"cluster in.csv {FIT} --by k --clusters c.parquet -o rows.parquet")
    assert (
        pd.read_parquet("c.parquet").k.tolist()
        == pd.read_parquet("rows.parquet").k[:2].tolist()
        == keys
    )


@pytest.mark.parametrize("by_library", [False, True])
@pytest.mark.parametrize("name", ["floats.csv", "floats.parquet", "text.jsonl"])
def test_predict_matches_keys_by_value(run, name, by_library):
    frame = pd.DataFrame({"x": 0, "y": 0, "a": [1, 1, 2, 2], "b": 7})
    frame.to_csv("in.csv", index=False)
    if by_library:
        groups = list(zip(frame.a, frame.b, strict=True))
        densescan.DBSCAN(2, min_samples=2).fit(frame[["x", "y"]], groups=groups).save("m")
    else:
        run(f"cluster in.csv {FIT} --by a,b --save m")
    new = frame[:3].assign(a=[2.0, 1.0, 3.0], b=7.0)
    new.to_csv("floats.csv", index=False)
    new.to_parquet("floats.parquet")
    new.astype(str).to_json("text.jsonl", orient="records", lines=True)
    result = run(f"predict m {name} --by a,b -o -")
    assert result.labels == [1, 0, -1]
    assert "does not know 1 group" in result.err


@pytest.mark.parametrize("option", ["", "--keep-rows"])
def test_a_model_keeps_noise_only_when_asked(run, option):
    write("in.csv", "x,y,name\n0,0,Ann\n0,1,Ann\n77,5,Mallory\n")
    assert run(f"cluster in.csv {FIT} --by name --save m {option}").status == 0
    with zipfile.ZipFile("m") as model:
        assert any(b"Mallory" in model.read(name) for name in model.namelist()) == bool(option)
    assert run("predict m in.csv -o -").labels == [0, 0, -1]
    assert run("cluster in.csv --keep-rows").refused("--keep-rows needs --save")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("name", ["out.csv", "out", "out.parquet"])
def test_a_pipe_is_written_into(run, name):
    write("in.csv", "x,y\n0,0\n0,1\n")
    os.mkfifo(name)
    received = []
    reader = threading.Thread(target=lambda: received.append(Path(name).read_bytes()), daemon=True)
    reader.start()
    assert run(f"cluster in.csv {FIT} -o {name}").status == 0
    reader.join(10)
    read = pd.read_parquet if name.endswith("parquet") else pd.read_csv
    assert read(io.BytesIO(received[0]))["cluster"].tolist() == [0, 0]
    assert stat.S_ISFIFO(os.stat(name).st_mode)


def test_a_file_reaches_the_disk_before_it_takes_its_name(run, monkeypatch):
    write("in.csv", "x,y\n0,0\n0,1\n")
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append((os.fstat(fd).st_size, Path("out.csv").exists()))
    )
    run(f"cluster in.csv {FIT} -o out.csv")
    assert synced[0] == (Path("out.csv").stat().st_size, False)


def test_jobs_caps_the_threads_of_pictures(run, monkeypatch):
    write("in.csv", "x,y\n0,0\n0,1\n5,5\n")
    seen, real = [], pictures.k_distances

    def watched(*arguments, **options):
        seen.extend([options["n_jobs"], pa.cpu_count()])
        seen.extend(pool["num_threads"] for pool in threadpool_info())
        return real(*arguments, **options)

    monkeypatch.setattr(pictures, "k_distances", watched)
    assert run(f"cluster in.csv {FIT} --jobs 1 --report r.html").status == 0
    assert set(seen) == {1}


def test_a_column_of_lists_is_as_many_features(run):
    vectors = [[0, 0, 1], [0, 0.5, 1], None, [9, 9, 9], [1, 2]]
    pd.DataFrame({"e": vectors}).to_json("in.jsonl", orient="records", lines=True)
    assert run(f"cluster in.jsonl --columns e {FIT}").refused("line 3, column 'e' is null")
    result = run(f"cluster in.jsonl --columns e {FIT} --skip-invalid -o - --clusters c.csv")
    assert result.labels == [0, 0, None, -1, None]
    assert pd.read_csv("c.csv")["e_1"].tolist() == [0.25]


def test_a_table_of_several_batches_comes_back_as_it_was(run):
    rows = [f"{row},0.5," + ("plain" if row % 70_000 else '"a,b"') for row in range(150_000)]
    write("in.csv", "\n".join(["x,y,note", *rows]))
    assert run("cluster in.csv --eps 0.5 -o out.csv").status == 0
    assert Path("out.csv").read_text("utf-8").splitlines()[1:] == [
        f"{row},-1,noise" for row in rows
    ]


def test_dask_reads_its_chunks_as_cluster_reads_a_file(run):
    from densescan.dask.parquet import Chunk

    lat = ["47,5", "NA", "47,6", "91"]
    parquet.write_table(pa.table({"lat": lat, "lon": [8.5] * 4}), "in.parquet", row_group_size=3)
    choice = Choice(["lat", "lon"], in_degrees=True)
    assert Chunk("in.parquet", (0,)).read(choice, Reading(decimal=","), whole=False).X[
        :, 0
    ].tolist() == [
        47.5,
        47.6,
    ]
    with pytest.raises(
        ValueError, match=r"in\.parquet: row 4, column 'lat' is '91', not a latitude"
    ):
        Chunk("in.parquet", (1,)).read(choice, Reading(decimal=","), whole=False)


def test_thousands_are_not_read_back_as_decimals(run):
    write("in.csv", "x;y\n987;0,5\n1.234;0,5\n1.236;0,5\n")
    assert [row["x"] for row in run(f"cluster in.csv {FIT} -o -").rows] == ["987", "1.234", "1.236"]
    run(f"cluster in.csv {FIT} -o out.csv")
    assert run(f"cluster out.csv {FIT} --json").facts["summary"][0]["x"] == 1235
