"""Which columns are meant."""

import csv
import fnmatch
import re

import numpy as np
import pyarrow as pa

from densescan.inputs.axis_names import LATITUDE, LONGITUDE, angle_named, coordinate_pairs, folded
from densescan.runtime.arrays import Array, sample_rows
from densescan.tables.parsing.numbers import parse_numbers
from densescan.tables.source import Reading, Source

DEGREES = {LATITUDE: 90, LONGITUDE: 360}
_HEMISPHERES = [
    rf"{letters}|(.*[\W_]|gps)?{angle}[\W_]*({letters}|dir(ection)?|ref|hem\w*)"
    for angle, letters in (("lat(itude)?", "n[/_]?s"), ("lon(g|gitude)?", "e[/_]?w"))
]
_OWN_UNITS = "give --eps as a plain number in the file's own units"
_NO_STRAY_ANGLE = 100_000  # Above stand-ins such as -999, and below scaled or projected values.


def split_list(listed: str) -> list[str]:
    return next(csv.reader([listed]), [])


def find_column(source: Source, wanted: str) -> str:
    """By its name, or else by its position, counted from 0."""
    names = source.names
    if wanted not in names:
        bare = folded(wanted).lstrip("#%/ ")
        alike = [name for name in names if folded(name) == folded(wanted)]
        alike = alike or [name for name in names if folded(name).lstrip("#%/ ") == bare]
        alike = alike or (names[int(wanted) :][:1] if wanted.strip().isdecimal() else [])
        if len(alike) != 1:
            problem = "several columns named" if alike else "no column"
            raise ValueError(f"{source.name} has {problem} {wanted!r}. It has {source.listing()}.")
        wanted = alike[0]
    if names.count(wanted) > 1:
        raise ValueError(f"{source.name} has several columns named {wanted!r}.")
    return wanted


def find_columns(source: Source, listed: str) -> list[str]:
    """From a comma-separated list, in which `*` stands for any text."""
    names, every = [], source.names
    for wanted in [listed] if listed in every else split_list(listed):
        pattern = folded(wanted).replace("[", "[[]")
        alike = [n for n in every if "*" in wanted and fnmatch.fnmatchcase(folded(n), pattern)]
        names += [find_column(source, name) for name in alike or [wanted]]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"{listed!r} must name at least one column, and none twice.")
    return names


def _sizes(source: Source, name: str, reading: Reading) -> Array:
    """Of a sample of the column's cells that are not blank; NaN for those that are no number."""
    cells = source.table[source.names.index(name)]
    for part in (cells.take(sample_rows(len(cells), 2000)), cells):
        sample = Source("", pa.table({name: part}))
        parsed = parse_numbers(sample, name, Reading(decimal=reading.decimal), is_angle=True)
        if not parsed.blank.all():
            break
    return np.abs(np.where(parsed.bad, np.nan, parsed.values)[~parsed.blank])


def _mostly_within(sizes: Array, limit: float) -> bool:
    return len(sizes) > 0 and 2 * int((sizes <= limit).sum()) >= len(sizes)


def check_not_swapped(source: Source, lat: str, lon: str, reading: Reading) -> None:
    north, east = _sizes(source, lat, reading), _sizes(source, lon, reading)
    beyond = np.count_nonzero((north > 90) & (north <= 360))
    if beyond > max(len(north) / 10, 1) and not (east > 90).any():
        raise ValueError(
            f"{source.name}: latitude and longitude look swapped, since {lat!r} goes beyond ±90 "
            f"and {lon!r} does not. If so, give --lat {lon!r} --lon {lat!r}."
        )


def _is_projected(source: Source) -> bool:
    sizes = (_sizes(source, name, Reading()) for name in source.lat_lon or ())
    return not all(_mostly_within(each, 360) for each in sizes)


def find_lat_lon(source: Source, reading: Reading, among: list[str] | None = None) -> list[str]:
    """By whole words of the names, passing over columns that are mostly out of range."""
    if source.lat_lon and among is None and not _is_projected(source):
        return source.lat_lon

    def may_hold(name: str, limit: float) -> bool:
        sizes = _sizes(source, name, reading)
        if reading.in_parts:  # The first rows may be blank or wrong, and later ones right.
            return not len(sizes) or _mostly_within(sizes, _NO_STRAY_ANGLE)
        return _mostly_within(sizes, limit)

    names = among or source.names
    lats, lons = ([name for name in names if angle_named(name) == angle] for angle in DEGREES)
    pairs = coordinate_pairs(
        [name for name in lats if may_hold(name, 90)],
        [name for name in lons if may_hold(name, 360)],
    )
    if len(pairs) == 1:
        return [find_column(source, name) for name in pairs[0]]
    if pairs or (reading.in_parts and len(pairs := coordinate_pairs(lats, lons)) > 1):
        choices = " or ".join(f"--lat {lat!r} --lon {lon!r}" for lat, lon in pairs[:4])
        raise ValueError(f"{source.name} has several pairs of coordinates. Give {choices}.")
    if lats and lons:
        pair = [find_column(source, name) for name in (lats[0], lons[0])]
        check_not_swapped(source, pair[0], pair[1], reading)
        if not all(_mostly_within(_sizes(source, name, reading), np.inf) for name in pair):
            return pair  # Reading them will name the first cell at fault.
        raise ValueError(
            f"{source.name}: {pair[0]!r} and {pair[1]!r} are not degrees. If they are projected "
            f"coordinates, name them with --columns and {_OWN_UNITS}."
        )
    raise ValueError(
        f"--eps has a unit, which needs latitude and longitude, but {source.name} has no columns "
        f"of those names{' among --columns' if among else ''}. If they are degrees, give --lat and "
        f"--lon. If they are projected, {_OWN_UNITS}. It has {source.listing()}."
    )


def hemisphere_columns(names: list[str], lat_lon: list[str]) -> dict[int, str]:
    """By axis, the column beside an angle that says N or S, or E or W, as GPS loggers write it."""
    found: dict[int, str] = {}
    for axis, (name, pattern) in enumerate(zip(lat_lon, _HEMISPHERES, strict=False)):
        at = names.index(name)
        for other in [*names[at + 1 : at + 3], *names[max(at - 1, 0) : at]]:
            if names.count(other) == 1 and re.fullmatch(pattern, folded(other)):
                found.setdefault(axis, other)
    return found


def default_features(source: Source) -> list[str]:
    """Only what the format or the names mark as coordinates: never an id or a label."""
    if source.default_columns:
        return source.default_columns
    if source.lat_lon and _is_projected(source):
        return source.lat_lon[::-1]
    axes = [name for axis in "xyz" for name in source.names if folded(name) == axis]
    if list(map(folded, axes[:2])) == ["x", "y"]:
        return [find_column(source, name) for name in axes]
    hint = "Name"
    if source.lat_lon or any(map(angle_named, source.names)):
        hint = "Give --eps a unit, such as 500m, to use latitude and longitude, or name"
    raise ValueError(f"{hint} the columns with --columns. {source.name} has {source.listing()}.")


def names_lat_lon(source: Source, among: list[str] | None) -> bool:
    if among is None and source.lat_lon:
        return not _is_projected(source)
    angles = set(map(angle_named, among or source.names))
    return angles == set(DEGREES) if among else angles >= set(DEGREES)
