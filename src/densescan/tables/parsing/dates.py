"""Turns cells into times, however the file spells them."""

import contextlib
import datetime
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from densescan.runtime.arrays import Array
from densescan.tables.parsing.cells import (
    MISSING,
    SAMPLE,
    Parsed,
    flags,
    is_text,
    matching,
    plain,
    tidy_text,
)
from densescan.tables.parsing.numbers import parse_numbers
from densescan.tables.source import Reading, Source

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ZONED, _NAIVE = "a time with a zone", "a time without a zone"
_DAY = r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)"
_COMPACT = rf"^{_DAY}(?:T?(\d\d)(\d\d)(\d\d)?(Z?))?$"
_MOMENT = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<date>(?:\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/. ] ?"
    r"(?:\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ] ?\d{1,4})"
    r"(?:(?:t|,? +)(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,6})\d{0,3})?)? ?(?P<half>am|pm)?"
    r" ?(?P<zone>z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?$"
)


def _date(text: str, order: str) -> datetime.datetime | None:
    """A year of four digits or a month's name fixes the order, whatever is asked for."""
    with contextlib.suppress(ValueError):
        a, b, c = re.findall(r"\d+|[a-z]{3,}", text)
        if a.isalpha() or len(a) == 4:
            order = "mdy" if a.isalpha() else "ymd"
        elif b.isalpha() and order == "mdy":
            order = "dmy"
        day, month, year = ((a, b, c)[order.index(field)] for field in "dmy")
        form = f"%d %{'b' if month.isalpha() else 'm'} %{'Y' if len(year) > 2 else 'y'}"
        return datetime.datetime.strptime(f"{day} {month[:3]} {year}", form)
    return None


def _dates(source: Source, name: str, cells: Any, reading: Reading) -> Array:
    """Each distinct date is read once."""
    texts = compute.unique(cells)
    codes = np.asarray(compute.index_in(cells, texts))

    def read(order: str) -> Array:
        return np.array([_date(text, order) for text in texts.to_pylist()], "M8[us]")

    def ask(among: Array, doubt: str) -> ValueError:
        problem = f"which may have {doubt}. Say which: --date-order dmy, mdy or ymd"
        return source.doubt(int(among[codes].argmax()), name, problem)

    if (short := matching(texts, r"\d\d?-\d\d?-\d\d?")).any() and not reading.date_order:
        raise ask(short, "the year first or last")
    if order := reading.date_order or reading.settled(f"order of {name}"):
        return read(order)[codes]
    dmy, mdy = read("dmy"), read("mdy")
    differ = dmy.view(np.int64) != mdy.view(np.int64)
    dotted = differ & ~np.isnat(dmy) & matching(texts, r"\d+\..*")  # Nobody writes 12.31.2025.
    day_first, month_first = (differ & np.isnat(mdy) | dotted).any(), (differ & np.isnat(dmy)).any()
    if differ.any():
        if day_first == month_first:
            raise ask(differ, "the day or the month first")
        reading.settled(f"order of {name}", "dmy" if day_first else "mdy")
    return (mdy if month_first else dmy)[codes]


def _from_iso(cells: Any) -> tuple[Array, Array] | None:
    """The times, and which have a zone, at Arrow's speed."""
    for zone in (None, "UTC") if is_text(cells) else ():
        with contextlib.suppress(pa.ArrowInvalid):
            cells[:SAMPLE].cast(kind := pa.timestamp("us", zone))
            return np.asarray(cells.cast(kind)), np.full(len(cells), bool(zone))
    return None


def _from_text(source: Source, name: str, cells: Any, reading: Reading) -> tuple[Array, Array]:
    """The times, with NaT for what is none, and which have a zone."""
    found = compute.extract_regex(compute.utf8_lower(cells), _MOMENT)
    parts = {part.name: compute.struct_field(found, part.name).fill_null("") for part in found.type}
    hour, minute, second, hours, minutes = (
        np.asarray(compute.ascii_lpad(parts[part], 1, "0").cast(pa.int64()))
        for part in ("hour", "minute", "second", "hours", "minutes")
    )
    micro = np.asarray(compute.ascii_rpad(parts["fraction"], 6, "0").cast(pa.int64()))
    half, utc, sign = (flags(compute.not_equal(parts[p], "")) for p in ("half", "zone", "sign"))
    good = (hour <= np.where(half, 12, 24)) & (minute < 60) & (second <= 60)
    hour = np.where(half, hour % 12 + 12 * flags(compute.equal(parts["half"], "pm")), hour)
    offset = (hours * 60 + minutes) * np.where(flags(compute.equal(parts["sign"], "-")), -1, 1)
    clock = (((hour * 60 + minute - offset) * 60 + second) * 10**6 + micro).astype("m8[us]")
    times = _dates(source, name, parts["date"], reading) + clock
    return np.where(good, times, np.datetime64("NaT", "us")), utc | sign


def _from_epoch(source: Source, name: str, numbers: Parsed, reading: Reading) -> Parsed:
    """The unit is the one that puts the times between 1973 and 2286."""
    values, given = numbers.values, ~(numbers.blank | numbers.bad)
    unit = reading.time_unit or reading.settled(f"form of {name}")
    if unit is None and given.any():
        middle = np.median(values[given])
        unit = next((u for u, per in _PER_SECOND.items() if 1e8 <= middle / per < 1e10), None)
        if unit is None or all(re.fullmatch(_DAY + r"[0-2]\d", f"{v:.0f}") for v in values[given]):
            problem = "so times are numbers of no clear unit. Give spans as plain numbers too, or"
            raise source.doubt(
                int(given.argmax()),
                name,
                f"{problem} the unit since 1970: --time-unit s, ms, us or ns",
            )
        reading.settled(f"form of {name}", unit)
        source.notes.append(f"Read {name!r} as {unit} since 1970, UTC; --time-unit changes that.")
    if unit not in _PER_SECOND:
        return numbers._replace(
            bad=~numbers.blank, kind="a date, as in earlier rows" if unit else numbers.kind
        )
    per, low, high = _PER_SECOND[unit], *((-6e10, 25e10) if reading.time_unit else (1e8, 1e10))
    good = given & (low <= values / per) & (values / per < high)
    whole, rest = np.divmod(np.where(good, values, 0), per)
    micro = whole.astype(np.int64) * 10**6 + np.round(rest * (1e6 / per)).astype(np.int64)
    kind = f"a time in {unit} since 1970"
    return Parsed(micro.astype("M8[us]"), numbers.blank, ~(good | numbers.blank), kind)


def _with_time_of_day(source: Source, date: str, name: str, reading: Reading) -> Source:
    """One column from two. Digits alone are HHMM or HHMMSS, or hours in a column so named."""
    days = compute.replace_substring_regex(_marked(source.table[date]), r"[ T]00:00[:.0]*$", "")
    clocks = tidy_text(source.table[name], MISSING)
    digits = compute.if_else(matching(clocks, r"\d{1,6}(\.0)?"), clocks, None)
    digits = compute.replace_substring(digits, ".0", "")
    if longest := compute.max(compute.binary_length(digits)).as_py():
        hourly = re.search(r"(?i)(?:\b|_)(?:hours?|hr|hh?)(?:\b|_)", name) and longest <= 2
        told = hourly or longest > 2 or name.lower() == "acq_time"  # As in NASA's fire data.
        if re.fullmatch(r"(?i)(min(ute)?|sec(ond)?)s?(.of.day)?", name):
            told = False
        width = "2" if hourly else "4" if longest <= 4 else "6"
        if not (width := reading.settled(f"digits of {name}", width if told else None) or ""):
            row = int(flags(digits.is_valid()).argmax())
            raise source.doubt(row, name, "which may be hours or minutes. Write it as HH:MM")
        padded = compute.ascii_rpad(compute.ascii_lpad(digits, int(width), "0"), 6, "0")
        fitting = compute.if_else(matching(digits, rf"\d{{1,{width}}}"), padded, clocks)
        clocks = compute.replace_substring_regex(fitting, r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3")
    joined = compute.binary_join_element_wise(days, clocks, pa.scalar(" ", days.type))
    return replace(source, cells=pa.table({f"{date},{name}": joined}))


def _marked(cells: Any) -> Any:
    """As text, in which dates such as 20250314 and 20250314T100000Z have got their marks."""
    cells = tidy_text(cells, MISSING)
    sample = matching(cells.drop_null()[:100], _COMPACT)
    if 2 * sample.sum() <= len(sample):
        return cells
    cells = compute.replace_substring_regex(cells, _COMPACT, r"\1-\2-\3 \4:\5:\6\7")
    return compute.replace_substring_regex(cells, r"(?: :)?:(Z?)$", r"\1")


def _spells_dates(cells: Any) -> bool:
    if not (is_text(cells) or pa.types.is_integer(cells.type)):
        return False
    head = _marked(cells[:SAMPLE]).drop_null()
    sample = head if len(head) else _marked(cells).drop_null()[:SAMPLE]
    return bool(matching(compute.utf8_lower(sample), rf"{_MOMENT}|\d{{4}}-\d\d-\d\d.*").any())


def parse_times(
    source: Source, names: Sequence[str], reading: Reading, dated: bool, beside: Sequence[str] = ()
) -> tuple[Parsed, bool]:
    """Datetimes or numbers, and whether they are UTC. `dated` makes numbers times since 1970."""
    source = _with_time_of_day(source, names[0], names[1], reading) if names[1:] else source
    cells = plain(source.table[name := ",".join(names)])
    if pa.types.is_time(cells.type):
        raise source.doubt(0, name, f"a time of day. Name its date too, as in --time DATE,{name}")
    if pa.types.is_temporal(cells.type):
        values, zoned = np.asarray(cells), getattr(cells.type, "tz", None) is not None
        return Parsed(values, np.isnat(values), np.zeros(len(values), bool)), zoned
    iso = _from_iso(cells)
    if not iso and (reading.time_unit or not _spells_dates(cells)):
        numbers = parse_numbers(source, name, reading, () if names[1:] else beside)
        if np.abs(np.nan_to_num(numbers.values)).max() >= 2**53:  # Floats round nanoseconds.
            with contextlib.suppress(pa.ArrowInvalid):
                exact = tidy_text(cells, MISSING).cast(pa.int64()).fill_null(0)
                numbers = numbers._replace(values=np.asarray(exact))
        numbers = numbers._replace(kind="a date, a date and time, or a number")
        epoch = dated or reading.time_unit is not None
        return _from_epoch(source, name, numbers, reading) if epoch else numbers, epoch
    cells = cells if iso else _marked(cells)
    values, zones = iso or _from_iso(cells) or _from_text(source, name, cells, reading)
    good, blank = ~np.isnat(values), flags(cells.is_null())
    first = (_ZONED if zones[good.argmax()] else _NAIVE) if good.any() else None
    form = reading.settled(f"form of {name}", first)
    odd = good & ((zones != (form == _ZONED)) | (form in _PER_SECOND))
    if odd.any() and not reading.in_parts:
        has, lacks = (source.place(int((good & (zones == z)).argmax())) for z in (True, False))
        raise ValueError(
            f"{source.name}: in column {name!r}, {has} has a time zone but {lacks} has none. "
            "Give all times a zone, or none."
        )
    earlier = "a number" if form in _PER_SECOND else form
    kind = f"{earlier}, as earlier rows have" if odd.any() else "a date, or a date and time"
    return Parsed(values, blank, ~(good | blank) | odd, kind), form == _ZONED
