"""`densescan dedupe`."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

from densescan.stories import embed
from tests.support.commands import write

LINES = ["id,x,y,note", "007,,0,blank", '2,0,0,"a, b"', "3,0,1.0,", "4,0,2,=1+1", "5,0,2.5,É"]
DEDUPE = "dedupe in.csv --eps 1"
VECTORS = [[1.0, 0.0], [5.0, 0.0], [0.0, 1.0]]


@pytest.fixture(autouse=True)
def input_file(run):
    write("in.csv", text_of(LINES))


def text_of(lines, rows=None):
    return "".join(f"{lines[row]}\n" for row in rows or range(len(lines)))


def marks(result):
    return [(row["duplicate_of"], row["distance"]) for row in result.rows]


def test_kept_rows_are_written_as_they_were(run):
    result = run(f"{DEDUPE} -o -")
    assert result.out == text_of(LINES, [0, 1, 2, 4])
    assert result.err.splitlines()[1:] == [
        "2 duplicates in 5 rows (40.0%), within 1.0 (euclidean) of an earlier row",
        "3 rows kept",
        "Among them, 1 row skipped (1 blank)",
    ]
    facts = run(f"{DEDUPE} --json").facts
    assert [facts[name] for name in ("rows", "kept", "duplicates", "skipped")] == [5, 3, 2, 1]


def test_all_counts_the_files_rows_from_one(run):
    none = ("", "")
    assert marks(run(f"{DEDUPE} --all -o -")) == [none, none, ("2", "1"), none, ("4", "0.5")]


def test_rows_that_are_not_used_stay(run):
    write("in.csv", text_of([*LINES, "6,0,oops,", "7,0,0,"]))
    assert run(f"{DEDUPE} -o -").refused("line 7")
    rows = run(f"{DEDUPE} --skip-invalid --where 'id != 3' -o -").rows
    assert [row["id"] for row in rows] == ["007", "2", "3", "4", "6"]


@pytest.mark.parametrize("ending", ["tsv", "csv.gz", "parquet", "jsonl", "npy", "geojson"])
def test_each_format_holds_the_kept_rows(run, ending):
    assert run(f"{DEDUPE} -o out.{ending}").status == 0
    rows = run(f"dedupe out.{ending} --columns x,y --eps 1 --all -o -").rows
    assert [(row["id"], row["duplicate_of"]) for row in rows] == [("007", ""), ("2", ""), ("4", "")]


def test_json_objects_keep_their_text(run):
    lines = ['{"x":0,  "y":0.10}', '{"x":0,"y":0,"distance":7}', '{"y":9,"x":1e0,"w":[{}]}']
    write("in.jsonl", text_of(lines))
    run("dedupe in.jsonl --eps 1 -o out.jsonl")
    assert Path("out.jsonl").read_text() == text_of(lines, [0, 2])
    assert "distance_2" in run("dedupe in.jsonl --eps 1 --all -o out.jsonl").err
    rows = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    assert rows[0] == {"x": 0, "y": 0.1, "duplicate_of": None, "distance_2": None}
    assert rows[1] == {"x": 0, "y": 0, "distance": 7, "duplicate_of": 1, "distance_2": 0.1}


def test_geojson_keeps_its_features(run):
    places = [{"type": "Point", "coordinates": [x, 50]} for x in (8, 8.0001, 9)]
    features = [{"type": "Feature", "id": at, "geometry": each} for at, each in enumerate(places)]
    write("in.geojson", json.dumps({"type": "FeatureCollection", "features": features}))
    assert run("dedupe in.geojson --eps 50m -o out.geojson").status == 0
    assert json.loads(Path("out.geojson").read_text())["features"] == features[::2]


def test_a_file_without_a_header_gets_none(run):
    write("in.csv", "1.5,2.5\n1.5,2.5\n7.5,7.5\n")
    assert run(f"{DEDUPE} --columns 0,1 -o -").out == "1.5,2.5\n7.5,7.5\n"


def test_a_lone_blank_cell_is_still_a_row(run):
    parquet.write_table(pa.table({"x": [1, None, 1]}), "in.parquet")
    assert run("dedupe in.parquet --columns x --eps 1 -o -").out == 'x\n1\n""\n'


@pytest.mark.parametrize("text", [pa.string(), pa.string_view()])
def test_an_embedding_column_is_compared_by_cosine(run, text):
    table = pa.table({"name": pa.array(list("abc"), text), "v": VECTORS})
    parquet.write_table(table, "in.parquet")
    assert run("dedupe in.parquet --columns v --eps 0.05 -o out.parquet").status == 0
    kept = parquet.read_table("out.parquet")
    assert kept.to_pylist() == table.to_pylist()[::2]
    assert kept.schema == parquet.read_schema("in.parquet")
    command = "dedupe in.parquet --columns v --eps 0.05 --metric euclidean --json"
    assert run(command).facts["duplicates"] == 0


def test_a_matrix_gives_a_matrix(run):
    matrix = np.pad(np.float32([*VECTORS, [np.nan, 0]]), [(0, 0), (0, 1000)])
    np.save("in.npy", matrix)
    assert run("dedupe in.npy --eps 0.05 -o out.npy").status == 0
    assert_array_equal(np.load("out.npy"), matrix[[0, 2, 3]], strict=True)
    run("dedupe in.npy --eps 0.05 --all -o out.npy")
    marked = np.load("out.npy")
    assert_array_equal(marked["values"], matrix)
    assert marked["duplicate_of"].tolist() == [0, 1, 0, 0]
    assert_array_equal(marked["distance"], [np.nan, 0, np.nan, np.nan])


def test_against_names_the_other_files_rows(run):
    write("other.csv", "Y,X\n,1\n50,50\n2.5,0\n")
    result = run(f"{DEDUPE} --columns 1,2 --against in.csv")
    assert result.refused("FILE itself")
    result = run(f"{DEDUPE} --against other.csv --where 'id != 5' --all -o -")
    assert [mark for mark, _ in marks(result)] == ["", "", "", "3", ""]
    assert "In other.csv, 1 row skipped" in result.err
    assert run(f"{DEDUPE} --against other.csv -o other.csv").refused("already an input")


def test_against_matches_columns_by_name(run):
    write("in.csv", "e1,e2\n0,9\n9,0\n")
    write("other.csv", "e2,e1\n9,0\n")
    assert run(f"{DEDUPE} --columns e* --against other.csv -o -").out == "e1,e2\n9,0\n"


def test_against_a_matrix(run):
    np.save("other.npy", np.zeros((2, 3)))
    assert run(f"{DEDUPE} --against other.npy").refused("other.npy has 3")
    write("in.csv", "a,b,c,d\n0,0,0,7\n")
    for name in ("out.csv", "out.parquet", "out.jsonl", "out.npy"):
        assert (
            run(f"{DEDUPE} --columns a,b,c --against other.npy -o {name} --json").facts["kept"] == 0
        )
    assert Path("out.csv").read_text() == "a,b,c,d\n"
    assert len(np.load("out.npy")) == parquet.read_metadata("out.parquet").num_rows == 0


def test_texts_are_embedded_and_blank_ones_stay(run, monkeypatch):
    def by_first_letter(texts, model, **options):
        assert model == "mine"
        return np.eye(2)[["ab".index(text[0]) for text in texts]], 0

    monkeypatch.setattr(embed, "embed_whole_texts", by_first_letter)
    write("in.csv", "id,title\n1,\n2,apple\n3, \n4,bean\n5,apples\n")
    result = run("dedupe in.csv --text title --model mine --eps 0.1 --all -o -")
    assert [mark for mark, _ in marks(result)] == ["", "", "", "", "2"]
    assert "2 blank" in result.err


@pytest.mark.download
def test_the_real_model_drops_no_text_that_it_has_not_read(run):
    preamble = "This page is provided as it is and without warranty of any kind. " * 20
    ends = ["The volcano erupted and the town fled. " * 30, "Whisk the eggs with sugar. " * 40]
    texts = ["Volcano erupts in Iceland", "volcano erupts in Iceland!", "😀", "😡", "😀"]
    parquet.write_table(pa.table({"t": texts + [preamble + end for end in ends]}), "in.parquet")
    result = run("dedupe in.parquet --text t --eps 0.1 --all -o -")
    assert [mark for mark, _ in marks(result)] == ["", "1", "", "", "3", "", ""]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "--eps"),
        ("--eps -1", "eps"),
        ("--eps 1 --metric nearby", "nearby"),
        ("--eps 1 -o out.xlsx", "must end in"),
        ("--eps 1 -o out.las", "must end in"),
        ("--eps 1 --all", "needs -o"),
        ("--eps 1 --model m", "needs --text"),
        ("--eps 1 --text t --columns a", "does not go with"),
        ("--eps 1km --text t", "does not go with"),
        ("--eps 1 --json -o -", "standard output"),
    ],
)
def test_bad_options_are_refused_before_reading(run, options, cause):
    assert run(f"dedupe absent.csv {options}").refused(cause)
