"""Runs the command as typed, in this process."""

import json
import shlex
from typing import NamedTuple

from densescan.cli.main import main


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def facts(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, message):
        return self.status != 0 and self.out == "" and message in self.err.splitlines()[-1]


def run_command(line, capsys):
    try:
        status = main(shlex.split(line))
    except SystemExit as exit_:
        status = exit_.code
    return Run(status, *capsys.readouterr())
