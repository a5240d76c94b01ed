import gzip
import io
import json
import subprocess
import sys

import numpy as np
import pytest

import densescan
from densescan.cli.main import main
from densescan.engine.saving import load_file
from tests.support.commands import piped, write


@pytest.fixture
def stream(monkeypatch, capsys):
    def run(text, *options):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        status = main(["stream", *map(str, options)])
        out, err = capsys.readouterr()
        return status, [json.loads(line) for line in out.splitlines()], err

    return run


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n0,0\nnear,0\n0.5,0\n",
        "\ufeffX;Y\r\n0;0\r\n1\r\n\r\n0,5;0\r\n",
        '{"x": 0, "y": 0}\n{"x": \n{"y": 0, "x": 0.5}',
    ],
)
def test_a_bad_line_is_reported_and_the_stream_goes_on(stream, text):
    status, records, err = stream(text, "--eps", 1, "--min-samples", 2, "--columns", "x,y")
    assert status == 0
    assert f"line {2 if text[0] == '{' else 3}" in err
    assert set(records.pop(1)) == {"row", "error"}
    assert records == [
        {"row": 1, "cluster": -1},
        {"row": 3, "cluster": 0},
        {"event": "born", "cluster": 0, "others": []},
    ]


def test_one_impossible_position_does_not_cost_its_batch(stream):
    text = "lat,lon,t\n1,1,2025-01-01T10:00Z\n95,1,2025-01-01T10:00Z\n1,1,2025-01-01T11:30+01:00\n"
    options = ["--eps", "5m", "--min-samples", 2, "--time", "t", "--max-age", "1h", "--batch", 9]
    _, records, err = stream(text, *options)
    assert "line 3" in err
    assert {"row": 3, "cluster": 0} in records


def test_a_state_refuses_other_settings(stream, tmp_path):
    stream("x\n1\n", "--eps", 1, "--columns", "x", "--state", tmp_path / "s")
    status, _, err = stream("x\n1\n", "--eps", 2, "--state", tmp_path / "s")
    assert status == 1
    assert "another --eps" in err


@pytest.mark.slow
def test_killing_and_resuming_gives_the_unbroken_result(stream, tmp_path):
    rng = np.random.default_rng(0)
    lines = [f"{x},{y}\n" for x, y in rng.random((600, 2))]
    options = ["--eps", "0.09", "--columns", "x,y", "--window", "150", "--batch", "3", "--state"]
    whole = stream("".join(["x,y\n", *lines]), *options, tmp_path / "whole")[1]
    state, covered = tmp_path / "broken", 0
    command = [sys.executable, "-m", "densescan", "stream", *options, state, "--save-every", "0"]
    for n_records in rng.integers(10, 100, 3):
        # Through a file, because the rows and the answers could each fill a small pipe.
        write(tmp_path / "in.csv", "".join(["x,y\n", *lines[covered:500]]))
        with (
            (tmp_path / "in.csv").open("rb") as rows,
            subprocess.Popen(command, stdin=rows, stdout=subprocess.PIPE) as process,
        ):
            for _ in range(n_records if covered < 350 else 0):
                process.stdout.readline()
            process.kill()
        covered = int(stream("", "--state", state)[2].split()[2])
    rest = stream("".join(["x,y\n", *lines[covered:]]), *options, state)[1]
    whole, rest = (
        [record for record in run if "checkpoint" not in record] for run in (whole, rest)
    )
    assert rest[0]["row"] == covered + 1 > 1
    assert rest == whole[-len(rest) :]
    assert np.array_equal(*(densescan.load(path).labels_ for path in (state, tmp_path / "whole")))


def test_odd_times_are_told_apart_from_noise(stream):
    text = "x,t\n0,2024-01-02 00:00:00 UTC\n0,2024-01-01T00:00Z\n0,1701011200123\n0,soon\n"
    records = stream(text, "--eps", 1, "--columns", "x", "--time", "t", "--max-age", "2h")[1]
    assert [list(record)[-1] for record in records] == ["cluster", "held", "error", "error"]


def test_a_failed_run_saves_nothing_and_a_replay_counts_once(stream, tmp_path):
    options = ["--eps", 1, "--state", tmp_path / "s", "--replay", "--columns"]
    assert stream('{"x": 0}\n', *options, "y")[0] == 1
    stream('{"x": 0}\n', *options, "x")
    assert stream('{"x": 0}\n{"x": 9}\n', *options, "x")[1][0] == {"row": 2, "cluster": -1}
    assert len(densescan.load(tmp_path / "s").ids_) == 2


def points_in(path):
    return load_file(path)[0].content()["points"]["X"].tolist()


@pytest.mark.parametrize(
    ("data", "points"),
    [
        (b"x;y\n1.234;0,5\n1.236;0,5\n", [[1234, 0.5], [1236, 0.5]]),
        (b"x;y\n0,5;1\n1.236;2\n", [[0.5, 1], [1236, 2]]),
        (b'x,y\n"1,234",0.5\n', [[1234, 0.5]]),
        (b"x\ty\n1.234\t2.500\n", [[1.234, 2.5]]),
        (b"Stations, by name, 2025\n\nx;y\n1,5;2\n", [[1.5, 2]]),
        (b"sep=;\nx;y\n1;2\n", [[1, 2]]),
        (b"# made today\n# x y\n1 2\n# 3 4\n5 6\n", [[1, 2], [5, 6]]),
        ("name,x,y\nZürich,1,2\n".encode("cp1252"), [[1, 2]]),
        ("x\ty\n1\t2\n".encode("utf-16"), [[1, 2]]),
        (gzip.compress(b"x,y\n1,2\n", mtime=0), [[1, 2]]),
        (b'x,y,note\n1,1,"a\n2,2,b"\n', [[1, 1]]),
        (b'x,y,note\n1,1,"a\r\n\r\n# b\r\n2,2,""c"""\r\n3,3,d\r\n', [[1, 1], [3, 3]]),
        (b'"long\nname",x,y\n"a\nb",1,1\n', [[1, 1]]),
    ],
)
def test_a_stream_reads_as_cluster_does(run, data, points):
    with piped(data):
        result = run("stream --eps 1 --state s")
    assert (result.status, len(result.records)) == (0, len(points)), result.err
    assert points_in("s") == points


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("pickup_lat,pickup_lon,dropoff_lat,dropoff_lon\n1,2,3,4\n", "--eps 100m", "--lat"),
        ("a_lat,a_lon,b_lat,b_lon\n,,3,4\n1,2,3,4\n", "--eps 100m", "--lat"),
        ('{"lat": -999, "lon": -999, "lat2": 3, "lon2": 4}\n', "--eps 100m", "--lat"),
        ("x;y\n1.234;1\n0,5;1\n", "--eps 1", "--decimal"),
        (
            "x,y,t\n1,1,03/04/2025\n1,1,14/04/2025\n",
            "--eps 1 --time t --max-age 1h",
            "--date-order",
        ),
        ("x,y,t\n1,1,60\n", "--eps 1 --time t --max-age 1h", "--time-unit"),
    ],
)
def test_a_stream_stops_where_its_rows_leave_something_open(run, text, options, message):
    with piped(text):
        assert run(f"stream {options}").refused(message)


def test_a_stream_stops_when_its_decimal_mark_is_contradicted(run):
    with piped("x\ty\n1.234\t1\n0,5\t1\n"):
        result = run("stream --eps 1")
    assert (result.status, "--decimal" in result.err) == (1, True)


def test_a_state_remembers_what_earlier_rows_showed(run):
    for row in ("0,5;1;14/03/2025 10:00", "1.234;1;01/04/2025 10:00"):
        with piped(f"x;y;t\n{row}\n"):
            assert run("stream --eps 1 --time t --max-age 30d --state s").status == 0
    assert points_in("s") == [[0.5, 1], [1234, 1]]


@pytest.mark.parametrize("batch", [1, 9])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2025-01-01T10:00Z", "2025-01-01T10:00"),
        ("2025-01-01 10:00", "2025-01-01 10:00+01:00"),
        ("14/03/2025 10:00", "14/03/2025 10:00 UTC"),
    ],
)
def test_times_with_and_without_a_zone_do_not_mix(run, first, second, batch):
    with piped(f"x,y,t\n0,0,{first}\n0,0,{second}\n0,0,{first}\n"):
        result = run(f"stream --eps 1 --time t --max-age 2h --batch {batch}")
    (refused,) = (record for record in result.records if "error" in record)
    assert (refused["row"], "zone" in refused["error"]) == (2, True)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('{"e": [1]}\n' + '{"e": [1, 2]}\n' * 5, "--columns e"),
        ('{"e": [1]}\n' + '{"e": [1, 2]}\n' * 500, "--columns e --batch 10"),
        ("x,y\n1,1\n" + "1;1;1,2,3\n" * 20, ""),
    ],
)
def test_a_stream_that_rejects_nearly_all_rows_stops(run, text, options):
    with piped(text):
        result = run(f"stream --eps 1 {options}")
    assert (result.status, "rows were rejected" in result.err) == (1, True)
    assert len(result.records) <= 110


def test_blank_rows_and_one_odd_value_stop_nothing(run):
    with piped('{"e": [1, 2]}\n{"e": "none of it"}\n{"e": [3, 4]}\n' + "{}\n" * 30):
        assert run("stream --eps 1 --columns e --batch 9 --state s").status == 0
    assert points_in("s") == [[1, 2], [3, 4]]


def test_an_unclosed_quote_holds_up_a_stream_for_a_thousand_lines(run):
    with piped('x,y,note\n0,0,a\n1,1,"b\n' + "2,2,c\n" * 1100):
        result = run("stream --eps 1 --batch 2000")
    assert "line 3 has a stray or unclosed quote, still open after 1,000 lines" in result.err
    assert len(result.records) == 1102


def test_other_objects_before_the_first_row_are_bad_rows(run):
    with piped('{"hello": "v2"}\n{"x": 1, "y": 2}\n'):
        assert [list(record)[1] for record in run("stream --eps 1").records] == ["error", "cluster"]
    with piped("x,y\n1,2\n"):
        assert run("stream --eps 1 --encoding nope").refused("--encoding nope is unknown")


@pytest.mark.parametrize("batch", [1, 4, 20])
def test_a_wrong_timestamp_is_reported_and_harms_nothing(run, batch):
    years = [2025] * 3 + [2052] + [2025] * 3
    with piped("x,y,t\n" + "".join(f"{x},0,{y}-01-01 10:0{x}\n" for x, y in enumerate(years))):
        result = run(f"stream --eps 1 --time t --max-age 2h --state s --batch {batch}")
    assert (result.status, "Line 5" in result.err, "Warning: The time 2052" in result.err) == (
        0,
        True,
        True,
    )
    assert [x for x, _ in points_in("s")] == [0, 1, 2, 4, 5, 6]
