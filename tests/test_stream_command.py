import io
import json
import subprocess
import sys

import numpy as np
import pytest

import densescan
from densescan.cli.main import main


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


def test_killing_and_resuming_gives_the_unbroken_result(stream, tmp_path):
    rng = np.random.default_rng(0)
    lines = [f"{x},{y}\n" for x, y in rng.random((600, 2))]
    options = ["--eps", "0.09", "--columns", "x,y", "--window", "150", "--batch", "3", "--state"]
    whole = stream("".join(["x,y\n", *lines]), *options, tmp_path / "whole")[1]
    state, covered = tmp_path / "broken", 0
    command = [sys.executable, "-m", "densescan", "stream", *options, state, "--save-every", "0"]
    for n_records in rng.integers(10, 100, 3):
        with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as process:
            process.stdin.write("".join(["x,y\n", *lines[covered:500]]))
            process.stdin.flush()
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
    text = "x,t\n0,2042-01-01 00:00:00 UTC\n0,2024-01-01\n0,1701011200123\n0,0001-01-01T00:00+01\n"
    records = stream(text, "--eps", 1, "--columns", "x", "--time", "t", "--max-age", "2h")[1]
    assert [list(record)[-1] for record in records] == ["cluster", "expired", "error", "error"]


def test_a_failed_run_saves_nothing_and_a_replay_counts_once(stream, tmp_path):
    options = ["--eps", 1, "--state", tmp_path / "s", "--replay", "--columns"]
    assert stream('{"x": 0}\n', *options, "y")[0] == 1
    stream('{"x": 0}\n', *options, "x")
    assert stream('{"x": 0}\n{"x": 9}\n', *options, "x")[1][0] == {"row": 2, "cluster": -1}
    assert len(densescan.load(tmp_path / "s").ids_) == 2
