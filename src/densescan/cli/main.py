"""The `densescan` command."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

from densescan import __version__
from densescan.cli import cluster


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"densescan: error: {message}. See `{self.prog} --help`.\n")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="densescan", description="Exact density clustering of a file's rows.")
    parser.add_argument("--version", action="version", version=f"densescan {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    cluster.add_to(commands)
    options = parser.parse_args(arguments)
    try:
        options.run(options)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        sys.stdout = None  # The reader has left; do not flush at exit.
        return 141
    except (ValueError, OSError, MemoryError) as error:
        print("densescan: error:", " ".join(str(error).split()) or "out of memory", file=sys.stderr)
        return 1
    return 0
