"""A column of long lists, as pandas, Polars and Arrow write it, through every command."""

import gzip
import json
import tracemalloc
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

import densescan
from densescan.dask import dbscan
from densescan.dask.parquet import Chunk, cluster_files
from densescan.tables.extract import Choice, extract
from densescan.tables.formats import json_files
from densescan.tables.formats.catalogue import read_table
from densescan.tables.source import Reading
from tests.support.commands import piped, write

FIT = "--columns e --eps 30 --min-samples 3"
RANDOM = np.random.default_rng(0)
X = RANDOM.integers(100, size=(3, 40))[np.arange(30) % 3] + RANDOM.integers(5, size=(30, 40))
X[-1] = 0
LABELS = [row % 3 for row in range(29)] + [-1]


def fixed(rows):
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])


def write_arrow(cells):
    parquet.write_table(pa.table({"id": range(len(cells)), "e": cells}), "in.parquet", 7)


def write_lines(vectors, **others):
    records = ({"id": row, **others, "e": vector} for row, vector in enumerate(vectors))
    write("in.jsonl", "".join(f"{json.dumps(record)}\n" for record in records))


def rows_of(name, features=("e",)):
    source = read_table(Path(name), Reading())
    return extract(source, Choice(list(features or source.default_columns)), Reading())


WRITERS = {
    "pandas": lambda rows: pd.DataFrame({"e": list(rows)}).to_parquet("in.parquet"),
    "polars": lambda rows: pl.DataFrame({"e": list(rows)}).write_parquet("in.parquet"),
    "fixed": lambda rows: write_arrow(fixed(rows)),
    "tensor": lambda rows: write_arrow(pa.FixedShapeTensorArray.from_numpy_ndarray(rows)),
}


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
@pytest.mark.parametrize("writer", WRITERS)
def test_parquet_keeps_its_type_and_comes_back_unchanged(run, writer, dtype):
    WRITERS[writer](X.astype(dtype))
    data = rows_of("in.parquet")
    assert_array_equal(data.X, X.astype(dtype), strict=True)
    assert not data.X.flags.writeable  # It is Arrow's own memory.
    assert run(f"cluster in.parquet {FIT} -o out.parquet --save model").status == 0
    given, written = parquet.read_table("in.parquet"), parquet.read_table("out.parquet")
    assert written.select(given.column_names).equals(given)
    assert written["cluster"].to_pylist() == LABELS
    result = run("predict model in.parquet -o -")
    assert result.labels == LABELS
    assert [json.loads(row["e"]) for row in result.rows] == X.tolist()


def test_every_format_gives_the_same_result(run):
    write_arrow(fixed(X.astype("float16")))
    np.save("in.npy", X.astype("float16"))
    eps = run("eps in.npy --json").facts["eps"]
    for name in ("out.jsonl", "out.csv"):
        assert run(f"cluster in.parquet {FIT} -o {name}").status == 0
        assert run(f"cluster {name} {FIT} -o again.parquet").status == 0
        assert parquet.read_table("again.parquet")["cluster_2"].to_pylist() == LABELS
        assert run(f"eps {name} --columns e --json").facts["eps"] == eps
        with piped(Path(name).read_bytes()):
            assert [each["cluster"] for each in run(f"stream {FIT}").records][-4:] == [2, 0, 1, -1]


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        (None, "is null"),
        ([], "is '[]'"),
        ([1.5] * 39, "is a list of 39"),
        ([None] + [1.5] * 39, "is a list of 40 that holds null"),
        ([1.5] * 39 + [np.nan], "is a list of 40 that holds nan"),
    ],
)
@pytest.mark.parametrize("row", [0, 20])
def test_an_odd_row_is_named(run, odd, words, row):
    vectors = (X + 0.5).tolist()
    vectors[row] = odd
    write_lines(vectors)
    write_arrow(pa.array(vectors).cast(pa.list_(pa.float16())))
    for name, place in (("in.parquet", "row"), ("in.jsonl", "line")):
        message = f"{place} {row + 1}, column 'e' {words}, not a list of 40 numbers"
        assert run(f"cluster {name} {FIT}").refused(message)
        labels = run(f"cluster {name} {FIT} --skip-invalid -o -").labels
        assert [at for at, label in enumerate(labels) if label is None] == [row]


@pytest.mark.parametrize("odd", ["failed", 0, ["a"] * 40, {"e": [1]}])
def test_a_json_value_of_another_kind_is_named(run, odd):
    write_lines([*X[:20].tolist(), odd, *X[21:].tolist()])
    assert run(f"cluster in.jsonl {FIT}").refused("line 21, column 'e'")


@pytest.mark.parametrize(
    ("others", "is_quick"),
    [
        ({"text": 'é, "e": [1, 2]', "day": "2024-01-02", "tags": ["a"], "more": {"n": 1}}, True),
        ({"second": [0.25] * 33}, True),
        ({"more": {"e": [1, 2]}}, False),
    ],
)
@pytest.mark.parametrize("dress", [bytes, gzip.compress, lambda data: b"\xef\xbb\xbf" + data])
def test_arrow_reads_json_as_python_does(run, others, is_quick, dress):
    write_lines((X / 7).tolist(), **others)
    data = Path("in.jsonl").read_bytes().replace(b"\n", b"\r\n\n", 2)
    Path("in.jsonl").write_bytes(dress(data))
    assert bool(json_files._read_with_vectors(json_files.File(Path("in.jsonl")))) == is_quick
    quick, slow = (read_table(Path("in.jsonl"), Reading(each)) for each in (None, "utf-8"))
    assert quick.table.equals(slow.table)
    assert list(quick.objects()) == list(slow.objects())
    assert quick.place(5) == slow.place(5) == "line 8"


def test_labels_are_not_written_beside_lines_that_have_changed(run):
    write_lines(X.tolist())
    source = read_table(Path("in.jsonl"), Reading())
    write_lines(X[1:].tolist())
    with pytest.raises(OSError, match="has changed"):
        list(source.objects())


def test_a_npy_file_stays_mapped(run):
    rows = np.tile(X.astype("float16"), (200, 10))
    np.save("in.npy", rows)
    tracemalloc.start()
    data = rows_of("in.npy", ())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 10
    assert_array_equal(data.X, rows, strict=True)
    rows[3, 5], rows[4, 6] = np.nan, np.inf
    np.save("odd.npy", rows[:30])
    assert run("cluster odd.npy --eps 99").refused("row 5, column '6' is 'inf'")
    assert run("cluster odd.npy --eps 99 --skip-invalid --json").facts["skipped"] == 2


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
def test_a_dask_column_of_vectors(run, dtype):
    write_arrow(list(X.astype(dtype)))
    frame = dd.read_parquet("in.parquet", split_row_groups=True)
    with dask.config.set(scheduler="sync"):
        for rows in (frame["e"], frame[["e"]]):
            assert dbscan(rows, 30, min_samples=3, n_parts=3)[1].compute().tolist() == LABELS
        labels = dbscan(frame[frame["id"] >= 9]["e"], 30, min_samples=3)[1].compute()
    assert_array_equal(labels, densescan.dbscan(X[9:], 30, min_samples=3)[1])


def test_vectors_that_dask_made_into_text_are_explained():
    frame = pd.DataFrame({"e": list(X)})
    with pytest.raises(ValueError, match="convert-string"):
        dbscan(dd.from_pandas(frame, 2)["e"], 30)
    with dask.config.set({"dataframe.convert-string": False, "scheduler": "sync"}):
        labels = dbscan(dd.from_pandas(frame, 2)["e"], 30, min_samples=3)[1].compute()
    assert labels.tolist() == LABELS


def test_dask_names_lists_of_another_length(run):
    write_arrow([*X[:28].tolist(), [1, 2], [3, 4]])
    frame = dd.read_parquet("in.parquet", split_row_groups=True)
    with dask.config.set(scheduler="sync"), pytest.raises(ValueError, match="chunk 4 have 2 num"):
        dbscan(frame["e"], 30)
    with pytest.raises(ValueError, match=r"row 29, column 'e' is .*, not a list of 40"):
        Chunk("in.parquet", (4,)).read(Choice(["e"], lengths={"e": 40}), Reading(), False)


def test_dask_writes_the_column_back(run):
    write_arrow(fixed(X.astype("float16")))
    settings = {"eps": 30, "min_samples": 3, "metric": "euclidean"}
    with dask.config.set(scheduler="sync"):
        files, compute = [Path("in.parquet")], lambda tasks: tasks.compute()
        cluster_files(files, Choice(["e"]), Reading(), Path("out"), compute, **settings)
    written = parquet.read_table("out")
    assert written["e"].equals(parquet.read_table("in.parquet")["e"])
    assert written["cluster"].to_pylist() == LABELS


def test_arrays_as_pandas_writes_them_to_csv(run):
    pd.DataFrame({"id": range(30), "e": list(X / 1)}).to_csv("in.csv", index=False)
    expected = densescan.DBSCAN(30, min_samples=3).fit_predict(X).tolist()
    assert run(f"cluster in.csv {FIT} -o -").labels == expected
    pd.DataFrame({"id": range(30), "e": list(np.tile(X / 1, 30))}).to_csv("in.csv", index=False)
    assert run(f"cluster in.csv {FIT}").refused("those numbers are not in the file")


def test_a_model_of_a_column_labels_a_matrix(run):
    pd.DataFrame({"e": list(X)}).to_parquet("in.parquet")
    expected = run(f"cluster in.parquet {FIT} --save model -o -").labels
    np.save("same.npy", X)
    np.save("narrow.npy", X[:, :6])
    assert run("predict model same.npy -o -").labels == expected
    assert run("predict model narrow.npy").refused("narrow.npy has 6 features")


@pytest.mark.parametrize("width", [40, 768])
def test_numpy_loads_the_labelled_matrix(run, width):
    rows = np.tile(X, 20)[:, :width].astype(np.float32)
    np.save("in.npy", rows)
    expected = run("cluster in.npy --eps 99 -o -").labels
    assert run("cluster in.npy --eps 99 -o out.npy").status == 0
    written = np.load("out.npy")
    assert written["cluster"].tolist() == expected
    assert_array_equal(written["values"][:, 7] if width > 40 else written["7"], rows[:, 7])
