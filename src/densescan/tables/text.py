"""Bytes that are text."""

import contextlib
import functools
import gzip
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

import charset_normalizer

STANDARD_STREAM = "-"
MAX_LINE = 32_000_000
TOO_LONG = f"is over {MAX_LINE // 10**6} MB, which is the limit"
Line = tuple[int, str]  # With its number.
_GZIP = b"\x1f\x8b"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # The first that fits: guessing by letters misreads.


def find_encoding(data: bytes, given: str | None) -> tuple[str, list[str]]:
    """The encoding, and a note if it is a guess."""
    if given:
        try:
            "".encode(given)
        except LookupError:
            raise ValueError(f"--encoding {given} is unknown") from None
        return given, []
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    found = min((match.encoding for match in matches), key=_ENCODINGS.index, default=None)
    if found is None or (found != "utf_16" and data[:200].count(0) > 4):
        raise ValueError("it is not text in a usual encoding. If it is text, give its --encoding")
    note = f"Read as {found}; if letters come out wrong, give --encoding."
    return found.replace("_", "-"), [note] if found == "cp1252" else []


def numbered_lines(file: BinaryIO, encoding: str, errors: str = "strict") -> Iterator[Line]:
    """Of a line past the limit, only the start is kept."""
    text = io.TextIOWrapper(file, encoding, errors, newline="")
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
        rest = line
        while len(rest) == MAX_LINE and rest[-1] not in "\r\n":
            rest = text.readline(MAX_LINE)
        yield number, line.lstrip("\ufeff") if number == 1 else line


class File:
    """Its bytes are kept only if they cannot be read again, as from a pipe."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, "standard input" if str(path) == STANDARD_STREAM else str(path)

    @functools.cached_property
    def _piped(self) -> bytes | None:
        if str(self.path) == STANDARD_STREAM:
            return sys.stdin.buffer.read()
        return None if self.path.is_file() else self.path.read_bytes()

    @contextlib.contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Unzipped, if it is zipped."""
        with self.path.open("rb") if self._piped is None else io.BytesIO(self._piped) as file:
            zipped = file.read(2) == _GZIP
            file.seek(0)
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if zipped else file

    def stamp(self) -> tuple[int, int] | None:
        """It changes when the file does."""
        if self._piped is not None:
            return None
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def read(self) -> bytes:
        data = self.path.read_bytes() if self._piped is None else self._piped
        data = gzip.decompress(data) if data.startswith(_GZIP) else data
        if not data or data.isspace():
            raise ValueError("it is empty")
        return data
