"""Comments, headers, quotes, marks and times: what a file leaves to be worked out."""

import gzip
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.support.commands import write

FIT = "--eps 2 --min-samples 2"
ROWS = "0 0 0 10\n0 0 1 500\n50 0 0 900\n50 1 0 200\n"
CSV_ROWS = ROWS.replace(" ", ",")


@pytest.fixture
def cluster(run):
    def cluster(text, options=""):
        write("in.csv", text)
        return run(f"cluster in.csv {FIT} {options} {'' if '--json' in options else '-o -'}")

    return cluster


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("# x y z i\n" + ROWS, ""),
        ("#x,y,z,i\n" + CSV_ROWS, ""),
        ("# x y z i\n" + CSV_ROWS, ""),
        ("//X Y Z I\n4\n" + ROWS, ""),
        ("% x\ty\tz\ti\n" + ROWS.replace(" ", "\t"), ""),
        ('# a; b; c; "1\n# 1 2 3 4\n' * 300 + "# x y z i\n#\n" + ROWS, ""),
        ("# z y x i\nx y z i\n" + ROWS.replace("\n50 0", "\n# 50 0 0 1\n50 0") + "# end\n", ""),
        ("# units: m m m\n" + ROWS, "--columns 0,1,2"),
        ("# a b c\n" + ROWS, "--columns 0,1,2"),
        ("a,b,c,d\n" + CSV_ROWS, "--columns 0,b,2"),
        ("Survey,spring,of,2025\na,b,c,d\n" + CSV_ROWS, "--columns a,b,c"),
        ("#,x,y\n1,0,0\n2,0,1\n3,50,0\n4,50,1\n", ""),
        ("colour,x,y\n#ff0000,0,0\n# a remark\n#00ff00,0,1\n# 7,50,0\n% b,50,1\n", ""),
        ("name x y\na 0 0\n# part 2\nb  0 1\n c 50 0 \nd 50 1\n", ""),
    ],
)
def test_comments_decide_nothing_but_names(cluster, text, options):
    assert cluster(text, options).labels == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "text",
    ["# x y z\n" + ROWS, "x y z\n" + ROWS, "n x y z i\n" + ROWS, "n,x,y,z,i\n" + CSV_ROWS],
)
def test_names_that_do_not_fit_the_rows(cluster, text):
    assert cluster(text).refused("line 2 has 4 cells, but the table has")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("47.5,8.5,CH\n47.5003,8.5,CH\n47.6,8.5,CH", "--lat 0 --lon 1"),
        ("Long Beach;47,5;8,5\nB;47,5003;8,5\nC;47,6;8,5", "--lat 1 --lon 2"),
        ("47.5,8.5,unknown\n47.5003,8.5,7\n47.6,8.5,9", "--lat 0 --lon 1"),
        (
            "Stations\n2025-01-01\t47.5\t8.5\n2025-01-01\t47.5003\t8.5\n\t47.6\t8.5",
            "--lat 1 --lon 2",
        ),
    ],
)
def test_a_first_row_of_data_is_kept(cluster, text, options):
    assert cluster(text, f"{options} --eps 100m").labels == [0, 0, -1]


@pytest.mark.parametrize(
    ("text", "taken"),
    [
        ("0,1\n0,2", "data"),
        ("0,1\n0.5,1.5", "the header"),
        ("2019,2020,place\n1,2,a", "the header"),
    ],
)
def test_a_first_row_that_could_be_either(cluster, text, taken):
    result = cluster(text, "--columns 0,1")
    assert f"taken as {taken}" in result.err
    assert len(result.rows) == (2 if taken == "data" else 1)
    for option, n_rows in (("--header", 1), ("--no-header", 2)):
        result = cluster(text, f"--columns 0,1 {option}")
        assert (len(result.rows), "taken as" in result.err) == (n_rows, False)


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("x,y,ip\n1.234,2.500,192.168.100.101\n1.236,2.501,10.0.0.1", 1.235),
        ('x,y,p\n1.234,2.500,"0,5"\n1.236,2.501,"1,25"', 1.235),
        ('x,y\n1.234,"0,5"\n1.236,"0,25"', 1.235),
        ("x\ty\tp\n1.234\t2.500\t1.000.000\n1.236\t2.501\t2.000.000", 1.235),
        ("x\ty\tp\n1.234\t2.500\t0,5\n1.236\t2.501\tsee above", 1.235),
        ("x;y;p\n1.234;2.5;0,5\n1.236;2.5;1,25", 1.235),
        ("x;y;p\n1.234;2.500;0,5\n1.236;2.500;1,25", 1235),
        ('"x","y"\n"1.234","0,5"\n"1.236","0,5"', 1235),
        ("x\n1,5\n2,5", 2),
        ("x;y;p\n1.234;2.500;0,5\n1.236;2.501;", None),
        ('x;y;p\n1.234;2.500;"1,2"\n1.236;2.501;"3,4"', None),
        ("x;y;p\n1.234;2.500;1.000.000\n1.236;2.501;2.000.000", None),
        ("x\ty\n1.234\t1\n1.236\t1\n0,5\t1", None),
    ],
)
def test_the_decimal_mark_rests_on_the_columns_in_use_and_the_dialect(cluster, text, x):
    result = cluster(text, "--json" + ("" if "y" in text else " --columns x"))
    if x is None:
        assert result.refused("--decimal point or comma")
    else:
        assert result.facts["summary"][0]["x"] == pytest.approx(x)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('name,x,y\n"Big Al,1,1\nB,1,2\nC,2,2\n"Joe,2,1\nE,3,3', 2),
        ('name,x,y\nA,1,1\n"Big Al,1,1\nB,1,2\nDisk 5",2,1', 3),
        ('name;x;y\nA;1;1\n";1;2\n";2;2', 3),
        ('x,y,name\n1,1,A\n1,2,"B\n2,2,"C', 3),
        ("x,y,name\n" + "1,1,A\n" * 300 + '1,2,"B\n2,2,C\n2,2,"D" E\n', 302),
    ],
)
def test_stray_quotes_swallow_no_rows(cluster, text, line):
    assert cluster(text).refused(f"line {line} has a stray or unclosed quote")


@pytest.mark.parametrize("mark", [",", ";", "|", ", "])
@pytest.mark.parametrize("text", ['"Yes" says he', '"a" or "b"', '"7"th'])
def test_quotes_round_the_start_of_a_cell_stay(cluster, text, mark):
    lines = [["a", "x", "y", "b"], [text, "1", "1", '"c, ""d"""'], ["", "1", "2", text]]
    rows = cluster("\n".join(map(mark.join, lines))).rows
    assert [(row["a"], row["b"]) for row in rows] == [(text, 'c, "d"'), ("", text)]


def test_quotes_that_are_letters(cluster):
    rows = cluster('name\tx\ty\n"Big Al\t1\t1\n"Joe" Jr\t1\t2\n5"\t2\t2\n').rows
    assert [row["name"] for row in rows] == ['"Big Al', '"Joe" Jr', '5"']
    assert [row["name"] for row in cluster('name,x,y\n5" by 7,1,1\n"a\nb",1,2').rows] == [
        '5" by 7',
        "a\nb",
    ]


@pytest.mark.parametrize("blank", ["NA", "NaN", "#N/A", "null", "None", r"\N"])
def test_usual_spellings_of_a_blank(cluster, blank):
    text = f"lat,long,t,land\n{blank},{blank},1,A\n47.5,8.5,1,{blank}\n47.5,8.5,{blank},A\n"
    rows = cluster(text, "--eps 1km --by land --time t --within 1").rows
    assert [row["role"] for row in rows] == ["skipped", "noise", "skipped"]
    assert rows[1]["land"] == blank


@pytest.mark.parametrize("name", ["a.xyz", "a.dat", "a.data.gz", "a.pts", "A.ASC", "a.xyz.gz"])
def test_text_under_any_ending(run, name):
    data = f"x y z i\n{ROWS}".encode()
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    assert run(f"cluster {name} {FIT} -o -").labels == [0, 0, 1, 1]


def test_a_bare_point_cloud_and_a_file_that_is_no_text(run):
    write("a.pts", f"4\n{ROWS}")
    assert run(f"cluster a.pts {FIT} -o -").labels == [0, 0, 1, 1]
    Path("a.shp").write_bytes(bytes(99))
    assert run("cluster a.shp").refused("Formats go by the ending")


@pytest.mark.parametrize(
    ("first", "second", "options", "start"),
    [
        ("0001-01-01", "1/1/0001 0:20", "", "0001-01-01T00:00:00"),
        ("14 Mar 0099", "14.03.0099 00:20", "", "0099-03-14T00:00:00"),
        ("14/03/25", "Fri, March 14th 2025 12:20 AM", "", "2025-03-14T00:00:00"),
        ("202503141000", "202503141020", "", "2025-03-14T10:00:00"),
        ("1741946400", "1741947600", "", "2025-03-14T10:00:00+00:00"),
        ("1741946400500", "1741947600500", "", "2025-03-14T10:00:00.500000+00:00"),
        ("1741946400.25", "1741947600.25", "", "2025-03-14T10:00:00.250000+00:00"),
        ("1741946400000001000", "1741947600000001000", "", "2025-03-14T10:00:00.000001+00:00"),
        ("0", "1200", "--time-unit s", "1970-01-01T00:00:00+00:00"),
        ("2024-08-01|2350", "2024-08-02|10", "--time t,u", "2024-08-01T23:50:00"),
        ("14/08/2024|9:50 pm", "14/08/2024|22:10:00", "--time t,u", "2024-08-14T21:50:00"),
        ("20240801|235000", "20240802|001000", "--time t,u", "2024-08-01T23:50:00"),
    ],
)
def test_times(cluster, first, second, options, start):
    text = f"x|y|t|u\n0|0|{first}\n0|0|{second}\n9|9|{first}{'' if '|' in first else '|'}\n"
    result = cluster(text, f"--time t --within 30min --json {options}")
    (stay,) = result.facts["summary"]
    assert (stay["start"], stay["duration_s"]) == (start, 1200)
    assert ("since 1970" in result.err) == first.startswith("17")


@pytest.mark.parametrize(
    ("first", "second", "options", "message"),
    [
        ("0", "1200", "", "--time-unit s, ms, us or ns"),
        ("2025031410", "2025031411", "", "--time-unit s, ms, us or ns"),
        ("1741946400\n0|0|1741946401", "1741946400000", "", "not a time in s since 1970"),
        ("14/03/2025", "03/14/2025", "", "--date-order"),
        ("2024-08-01|5", "2024-08-01|6", "--time t,u", "hours or minutes"),
        ("2024-08-01|2350", "2024-08-01|2375", "--time t,u", "line 3"),
        ("2024-08-01|23:50Z", "2024-08-01|23:55", "--time t,u", "has a time zone"),
        ("2024-08-01", "2024-08-01", "--where \"t > '2024-01-01T00:00Z'\"", "has none"),
    ],
)
def test_times_that_are_left_open(cluster, first, second, options, message):
    text = f"x|y|t{'|u' if ',u' in options else ''}\n0|0|{first}\n0|0|{second}\n"
    assert cluster(text, f"--time t --within 30min {options}").refused(message)


def test_a_date_and_a_time_of_day_in_typed_columns_and_in_a_model(run):
    moments = pd.to_datetime(["2024-08-01 23:50", "2024-08-02 00:10", "2024-08-02 09:00"])
    frame = pd.DataFrame({"x": 0, "y": 0, "day": moments.normalize(), "clock": moments.time})
    frame.to_parquet("in.parquet")
    frame.to_excel("in.xlsx")
    fit = run(f"cluster in.parquet {FIT} --time day,clock --within 30min --save m -o -")
    assert fit.labels == run("predict m in.xlsx -o -").labels == [0, 0, -1]


@pytest.mark.parametrize(("state", "place"), [("hidden", 0), ("hidden", 1), ("veryHidden", 0)])
def test_a_hidden_sheet_is_read_only_when_named(run, state, place):
    book = openpyxl.Workbook()
    shown, hidden = book.active, book.create_sheet("old", place)
    hidden.sheet_state, book.active = state, shown
    for sheet, n_rows in ((shown, 2), (hidden, 9)):
        for row in [["x", "y"], *[[5, 5]] * n_rows]:
            sheet.append(row)
    book.save("in.xlsx")
    assert run(f"cluster in.xlsx {FIT} --json").facts["rows"] == 2
    assert run(f"cluster in.xlsx {FIT} --sheet old --json").facts["rows"] == 9


@pytest.mark.parametrize("shape", [(1, 1_000_001), (0, 2_000_000), (2_100_000_000,)])
def test_an_array_is_refused_from_its_shape(run, shape):
    with Path("in.npy").open("wb") as file:
        header = {"descr": "|i1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.truncate(file.tell() + int(np.prod(shape)))
    assert run("cluster in.npy --eps 1").refused("the limit is")
