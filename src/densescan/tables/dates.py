"""Turns cells into times, however the file spells them."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from densescan.runtime.arrays import Array
from densescan.tables.cells import Parsed, flags, parse_numbers, plain, tidy_text
from densescan.tables.source import Reading, Source, is_text

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:T?(\d\d)(\d\d)(\d\d)(Z?))?$"
_MOMENT = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/. ]) ?"
    r"(?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ] ?(?P<c>\d{1,4})"
    r"(?:(?:t|,? +)(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)? ?(?P<half>am|pm)?"
    r" ?(?P<zone>z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?$"
)


class _Parts:
    """The groups of `_MOMENT` in every cell."""

    def __init__(self, cells: Any) -> None:
        self._groups = compute.extract_regex(compute.utf8_lower(cells), _MOMENT)
        self.matched = flags(self._groups.is_valid())

    def text(self, group: str) -> Any:
        return compute.struct_field(self._groups, group).fill_null("")

    def length(self, group: str) -> Array:
        return np.asarray(compute.binary_length(self.text(group)))

    def equals(self, group: str, text: str) -> Array:
        return flags(compute.equal(self.text(group), text))

    def is_word(self, group: str) -> Array:
        return flags(compute.ascii_is_alpha(self.text(group)))

    def number(self, group: str) -> Array:
        """0 where absent; a month's name gives its number."""
        text = self.text(group)
        month = compute.index_in(compute.utf8_slice_codeunits(text, 0, 3), pa.array(_MONTHS))
        digits = compute.if_else(compute.ascii_is_decimal(text), text, "0").cast(pa.int64())
        return np.asarray(digits) + np.asarray(month.fill_null(-1)) + 1


def _unclear(source: Source, name: str, row: int, doubt: str) -> ValueError:
    return ValueError(
        f"{source.name}: {source.place(row)}, column {name!r} is "
        f"{source.table[name][row].as_py()!r}, which may have {doubt}. "
        "Say which: --date-order dmy, mdy or ymd."
    )


def _spelt_out(cells: Any) -> Any:
    """Dates such as 20250314 and 20250314T100000Z get their marks; anything else is left alone."""
    if is_text(cells) or pa.types.is_integer(cells.type):
        sample = cells[:100].drop_null().cast(pa.string())
        if len(sample) and flags(compute.match_substring_regex(sample, _COMPACT)).all():
            cells = compute.replace_substring_regex(
                cells.cast(pa.string()), _COMPACT, r"\1-\2-\3 \4:\5:\6\7"
            )
            return compute.replace_substring(cells, " ::", "")
    return cells


def _day_first(source: Source, name: str, parts: _Parts, open_rows: Array) -> bool:
    a, b = parts.number("a")[open_rows], parts.number("b")[open_rows]
    if (a > 12).any() or (b > 12).any():
        return bool((a > 12).sum() >= (b > 12).sum())
    if (a == b).all() or parts.equals("mark", ".")[open_rows].all():  # Nobody writes 12.31.2025.
        return True
    row = int(np.flatnonzero(open_rows)[(a != b).argmax()])
    raise _unclear(source, name, row, "the day or the month first")


def _parse_text(source: Source, name: str, cells: Any, order: str | None) -> tuple[Parsed, bool]:
    parts = _Parts(cells)
    a, b, c = map(parts.number, "abc")
    year_first = ((parts.length("a") == 4) | (order == "ymd")) & ~parts.is_word("a")
    unclear = (
        parts.equals("mark", "-") & (parts.length("c") <= 2) & ~(year_first | parts.is_word("b"))
    )
    if not order and unclear.any():
        raise _unclear(source, name, int(unclear.argmax()), "the year first or last")
    open_rows = parts.matched & ~(year_first | parts.is_word("a") | parts.is_word("b"))
    day_first = order == "dmy" if order else _day_first(source, name, parts, open_rows)
    month_first = parts.is_word("a") | (open_rows & (not day_first))
    year, day = np.where(year_first, a, c), np.select([year_first, month_first], [c, b], a)
    short = year < 100
    year, month = year + short * np.where(year < 69, 2000, 1900), np.where(month_first, a, b)
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    dates = months.astype("M8[D]") + (day - 1)
    hour, minute, second = map(parts.number, ("hour", "minute", "second"))
    good = parts.matched & (month >= 1) & (month <= 12) & (dates.astype("M8[M]") == months)
    good &= (hour <= np.where(parts.length("half"), 12, 24)) & (minute < 60) & (second <= 60)
    hour = np.where(parts.length("half"), hour % 12 + 12 * parts.equals("half", "pm"), hour)
    offset = (parts.number("hours") * 60 + parts.number("minutes")) * (
        1 - 2 * parts.equals("sign", "-")
    )
    seconds = (hour * 60 + minute - offset) * 60 + second
    micro = seconds * 10**6 + parts.number("fraction") * 10**6 // 10 ** parts.length(
        "fraction"
    ).astype(int)
    zoned, blank = (parts.length("zone") + parts.length("sign") > 0), flags(cells.is_null())
    if zoned[good].any() and not zoned[good].all():
        places = (source.place(int((good & (zoned == has)).argmax())) for has in (True, False))
        raise ValueError(
            f"{source.name}: in column {name!r}, {next(places)} has a time zone but {next(places)} "
            "has none. Give all times a zone, or none."
        )
    return Parsed(dates + micro.astype("m8[us]"), blank, ~(good | blank)), bool(zoned[good].any())


def _from_arrow(cells: Any) -> Parsed:
    values = np.asarray(cells)
    return Parsed(values, np.isnat(values), np.zeros(len(values), bool))


def parse_times(source: Source, name: str, reading: Reading) -> tuple[Parsed, bool]:
    """Datetimes or numbers, and whether they are UTC because the file gives zones."""
    cells = _spelt_out(plain(source.table[name]))
    if pa.types.is_time(cells.type):
        raise ValueError(f"{source.name}: column {name!r} holds times of day, with no dates.")
    if pa.types.is_temporal(cells.type):
        return _from_arrow(cells), getattr(cells.type, "tz", None) is not None
    if pa.types.is_integer(cells.type):
        blank = flags(cells.is_null())
        return Parsed(np.asarray(cells.fill_null(0)), blank, np.zeros(len(blank), bool)), False
    if is_text(cells):
        cells = tidy_text(cells)
        sample = cells.drop_null()[:100]
        for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.int64()):
            try:
                sample.cast(kind)
                typed = Source(source.name, pa.table({name: cells.cast(kind)}))
            except pa.ArrowInvalid:
                continue
            return parse_times(typed, name, reading)
        if _Parts(sample).matched.any():
            return _parse_text(source, name, cells, reading.date_order)
    return parse_numbers(source, name, reading.decimal), False
