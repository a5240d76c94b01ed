"""Bytes that are text."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass

import charset_normalizer

MAX_LINE_BYTES = 32_000_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # The first that fits: guessing by letters misreads.


@dataclass(frozen=True)
class Text:
    name: str
    data: bytes
    encoding: str
    notes: list[str]

    def lines(self) -> Iterator[str]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        return io.TextIOWrapper(io.BytesIO(self.data), encoding, newline="")


def check_line_lengths(data: bytes) -> None:
    start = 0
    while len(data) - start > MAX_LINE_BYTES:
        end = max(data.rfind(mark, start, start + MAX_LINE_BYTES) for mark in (b"\n", b"\r"))
        if end < 0:
            raise ValueError(
                f"it has a line of over {MAX_LINE_BYTES // 10**6} MB, which is the limit"
            )
        start = end + 1


def as_text(name: str, data: bytes, encoding: str | None) -> Text:
    if encoding:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError(f"--encoding {encoding} is unknown") from None
        return Text(name, data, codecs.lookup(encoding).name, [])
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    if not matches:
        raise ValueError("it is not text in a usual encoding. If it is text, give its --encoding")
    found = codecs.lookup(min((match.encoding for match in matches), key=_ENCODINGS.index)).name
    note = f"Read as {found}; if letters come out wrong, give --encoding."
    return Text(name, data, found, [] if found.startswith("utf") else [note])
