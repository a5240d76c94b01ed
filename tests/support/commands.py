"""Runs the command as typed, in this process."""

import csv
import io
import json
import shlex
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from densescan.cli.main import main


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def facts(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def rows(self):
        """Of `-o -`."""
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out, newline="")))

    @property
    def labels(self):
        """Of `-o -`, with None for a skipped row."""
        return [int(row["cluster"]) if row["cluster"] else None for row in self.rows]

    @property
    def records(self):
        """Of a stream, those about rows."""
        return [record for record in map(json.loads, self.out.splitlines()) if "row" in record]

    def refused(self, message):
        return self.status != 0 and self.out == "" and message in self.err.splitlines()[-1]


def write(name, text):
    """The same bytes on every system, whatever its encoding and line ends."""
    Path(name).write_bytes(text.encode())


def piped(data):
    """Standard input, within a `with`."""
    data = data.encode() if isinstance(data, str) else data
    return mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))


def run_command(line, capsys):
    try:
        status = main(shlex.split(line))
    except SystemExit as exit_:
        status = exit_.code
    return Run(status, *capsys.readouterr())
