"""Random tables in every dialect: each command reads the clean values, or names what is open."""

import csv
import datetime
import io
import os
import random
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from densescan import DBSCAN
from densescan.engine.saving import load_file
from densescan.stories import find_stories
from tests.support.commands import piped

N_TABLES = int(os.environ.get("EXAMPLES", "100"))
START = datetime.datetime(2025, 3, 11, 22)
DATES = [
    "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p",
    "%d.%m.%Y %H:%M:%S", "%d %b %Y %H:%M", "%B %d, %Y %H:%M", "%Y%m%dT%H%M%S", "epoch",
]  # fmt: skip
AWKWARD = [
    "", "NA", "nan", "x", "y", "1,5", "1.000.000", "192.168.100.101", "a;b;c", "a|b", "a\tb",
    'say "hi"', '5"', '"', "two\nlines", "a\n1,2,3", "#1a", "# no remark", "// b", "%", "=1+1",
    "Zürich", "Long Beach", "12", "03/04/2025", "a, b, c",
]  # fmt: skip
TITLES = ["Stations", "Survey, spring 2025", "Source: see below; 3 parts", ""]
COMMENTS = ["# a remark", "# a, b; c", '# 5" disks', "#", "# scale: 1,000", "# ------"]
OPEN = "--decimal|--date-order|stray or unclosed quote"


class Table:
    def __init__(self, seed):
        rng = random.Random(seed)
        n_rows, step = rng.choice([2, 3, 8, 25]), rng.choice([1, 0.5, 0.125, 0.001])
        offset = rng.choice([0, 2, -3, 1200])
        self.X = np.array([[offset + step * rng.randrange(6) for _ in "xy"] for _ in range(n_rows)])
        self.X, self.eps = self.X.round(3), 1.7 * step
        self.times = [START + datetime.timedelta(hours=7 * row) for row in range(n_rows)]
        self.delimiter = rng.choice(",,;;\t| ")
        self.mark, self.grouped = rng.choice("..,"), rng.random() < 0.3
        self.digits = rng.choice([None, 3, 4])
        self.quote_all = rng.random() < 0.2 and self.delimiter != " "
        # Elsewhere 1.200 is a plain number with decimals, unless the row shows otherwise.
        shown = self.digits == 4 and (self.delimiter != "," or self.quote_all)
        self.grouped &= self.mark == "." or self.delimiter == ";" or shown
        self.date = rng.choice(DATES)
        self.blank = rng.randrange(n_rows) if n_rows > 3 and rng.random() < 0.4 else None
        self.names = ["x", "y", "t", *rng.sample(["note", "code"], rng.randrange(3))]
        rng.shuffle(self.names)
        self.header = rng.choice(["plain", "plain", "comment", None])
        self.encoding = rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"])
        # Names of several words hold other delimiters than the table's own.
        long = self.header == "plain" and rng.random() < 0.3
        self.suffix = rng.choice([" pos", " (m)", ", as given"]) if long else ""
        self.cells = []
        self.text = self._text(rng)

    def _number(self, value):
        text = f"{value:{',' if self.grouped else ''}.{self.digits or 3}f}"
        text = text if self.digits else text.rstrip("0").rstrip(".")
        return text.translate(str.maketrans(".,", ",.")) if self.mark == "," else text

    def _line(self, cells):
        line, quoting = io.StringIO(), csv.QUOTE_ALL if self.quote_all else csv.QUOTE_MINIMAL
        csv.writer(line, delimiter=self.delimiter, quoting=quoting).writerow(cells)
        return line.getvalue().removesuffix("\r\n")

    def _text(self, rng):
        aligned = self.delimiter == " "
        lines = rng.sample(COMMENTS, rng.randrange(3))
        if self.header == "plain":
            names = [name + self.suffix for name in self.names]
            titles = rng.sample(TITLES, rng.randrange(3))
            # Between spaces, only the names that are asked for tell a header from a title.
            lines += [*([] if aligned and self.suffix else titles), self._line(names)]
        elif self.header:
            lines.append("# " + self.delimiter.join(self.names))
        for row, ((x, y), time) in enumerate(zip(self.X, self.times, strict=True)):
            seconds = str(int(time.replace(tzinfo=datetime.UTC).timestamp()))
            cells = {"x": self._number(x), "y": self._number(y)}
            cells["t"] = seconds if self.date == "epoch" else time.strftime(self.date)
            if row == self.blank:
                cells[rng.choice("xy")] = rng.choice(["NA", "NaN", "null" if aligned else ""])
            words = [word for word in AWKWARD if not aligned or (word and "\t" not in word)]
            self.cells.append({name: cells.get(name, rng.choice(words)) for name in self.names})
            lines.append(self._line(self.cells[-1].values()))
            lines += rng.choices([*COMMENTS, ""], k=rng.random() < 0.1)
        return rng.choice(["\n", "\r\n"]).join([*lines, ""])

    def column(self, name):
        return name if self.header and not self.suffix else self.names.index(name)


def is_open(result):
    assert result.status == 0 or re.search(OPEN, result.err.splitlines()[-1]), result.err
    return result.status != 0


def check_eps(run, X, columns, answers):
    parquet.write_table(pa.table({"x": X[:, 0], "y": X[:, 1]}), "clean.parquet")
    clean = run("eps clean.parquet --min-samples 2 --json")
    result = run(line := f"eps in.csv {columns} --min-samples 2 --json")
    result = run(f"{line} {answers}") if re.search(OPEN, result.err) else result
    if clean.status:
        assert result.refused(clean.err.splitlines()[-1])
    else:
        assert result.facts | {"columns": None} == clean.facts | {"columns": None}


def check_stories(run, table, layout, answers):
    name = next(name for name in ("note", "code", "t") if name in table.names)
    texts = [cells[name] for cells in table.cells]
    vectors = np.eye(3)[np.random.default_rng(0).integers(3, size=len(texts))]
    np.save("e.npy", vectors)
    line = f"stories in.csv --text {table.column(name)} --time {table.column('t')} --within 30h "
    result = run(line := f"{line} --embeddings e.npy --eps 0.3 {layout} -o -")
    result = run(f"{line} {answers}") if is_open(result) else result
    times = np.array(table.times, "M8[ns]")
    found = find_stories(texts, embeddings=vectors, times=times, within="30h", eps=0.3)
    assert result.labels == found.labels.tolist()
    assert [list(row.values())[table.names.index(name)] for row in result.rows] == texts


def check_table(run, table):
    """Returns whether `cluster` needed no option."""
    data = table.text.encode(table.encoding)
    Path("in.csv").write_bytes(data)
    used = np.arange(len(table.X)) != table.blank
    X, times = table.X[used], np.array(table.times, "M8[ns]")[used]
    two_fit = table.delimiter == " " and (table.suffix or (table.mark == "," and not table.header))
    layout = "--delimiter space" if two_fit else ""  # Commas part such rows just as well.
    columns = f"--columns {table.column('x')},{table.column('y')} {layout}"
    fit = f"{columns} --eps {table.eps} --min-samples 2 --time {table.column('t')}"
    answers = f"--decimal {'comma' if table.mark == ',' else 'point'} --date-order "
    answers += "mdy" if table.date.startswith("%m") else "dmy"
    model = DBSCAN(table.eps, min_samples=2, time_eps="30h").fit(X, times=times)

    first = run(line := f"cluster in.csv {fit} --within 30h -o out.parquet --save m")
    if is_open(first) and is_open(again := run(f"{line} {answers}")):
        assert "quote" in again.err
        return False
    written = parquet.read_table("out.parquet").filter(used)
    assert written["cluster"].to_pylist() == model.labels_.tolist()
    for axis, name in enumerate("xy"):
        assert written[table.names.index(name)].to_pylist() == X[:, axis].tolist()
    if not is_open(result := run(f"predict m in.csv {columns} -o -")):
        assert [label for label in result.labels if label is not None] == model.labels_.tolist()
    check_eps(run, X, columns, answers)
    check_stories(run, table, layout, answers)

    for options in ("", f"{answers} --batch 4"):
        Path("s").unlink(missing_ok=True)
        with piped(data):
            result = run(f"stream {fit} --max-age 999d --state s {options}")
        if is_open(result):
            assert not options
            continue
        assert len(result.records) == len(used)
        points = load_file("s")[0].content()["points"]
        assert points["X"].tolist() == X.tolist()
        assert points["times"].tolist() == times.view(np.int64).tolist()
    return first.status == 0


def test_every_dialect_gives_the_clean_values_or_names_the_cause(run):
    read = 0
    for seed in range(N_TABLES):
        table = Table(seed)
        try:
            read += check_table(run, table)
        except Exception as error:
            pytest.fail(f"Table {seed} ({table.encoding}):\n{table.text}\n{error!r}")
    assert read > 0.6 * N_TABLES
