"""Which columns are meant."""

import csv
import fnmatch
import re
import unicodedata

import numpy as np

from densescan.runtime.arrays import Array, sample_rows
from densescan.tables.cells import parse_numbers
from densescan.tables.source import Source

LATITUDE, LONGITUDE = "latitude", "longitude"
DEGREES = {LATITUDE: 90, LONGITUDE: 360}
_WORDS = {
    LATITUDE: {"lat", "latitude", "latitud", "latitudine", "breite", "breitengrad"},
    LONGITUDE: {
        "lon",
        "lng",
        "long",
        "longitude",
        "longitud",
        "longitudine",
        "laenge",
        "längengrad",
    },
}
_OWN_UNITS = "give --eps as a plain number in the file's own units"


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def find_column(source: Source, wanted: str) -> str:
    names = source.table.column_names
    matches = [name for name in names if name == wanted]
    matches = matches or [name for name in names if _folded(name) == _folded(wanted)]
    if len(matches) != 1:
        problem = "several columns named" if matches else "no column"
        raise ValueError(f"{source.name} has {problem} {wanted!r}. It has {source.listing()}.")
    return matches[0]


def find_columns(source: Source, listed: str) -> list[str]:
    """From a comma-separated list, in which `*` stands for any text."""
    names = []
    for wanted in next(csv.reader([listed]), []):
        pattern = _folded(wanted).replace("[", "[[]")
        matches = [
            name
            for name in source.table.column_names
            if "*" in wanted and fnmatch.fnmatchcase(_folded(name), pattern)
        ]
        names += [find_column(source, name) for name in matches or [wanted]]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"{listed!r} must name at least one column, and none twice.")
    return names


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", _folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def angle_named(name: str) -> str | None:
    angles = [angle for angle, words in _WORDS.items() if words & set(_words(name))]
    return angles[0] if len(angles) == 1 else None


def _sizes(source: Source, name: str, decimal: str | None) -> Array:
    """Of a sample of the column's cells that are not blank; NaN for those that are no number."""
    cells = source.table[source.table.column_names.index(name)]
    for part in (cells.take(sample_rows(len(cells), 2000)), cells):
        try:
            parsed = parse_numbers(
                Source("", source.table.from_arrays([part], [name])), name, decimal, True
            )
        except ValueError:
            return np.empty(0)
        if not parsed.blank.all():
            break
    return np.abs(np.where(parsed.bad, np.nan, parsed.values)[~parsed.blank])


def _mostly_within(sizes: Array, limit: float) -> bool:
    return len(sizes) > 0 and 2 * int((sizes <= limit).sum()) >= len(sizes)


def check_not_swapped(source: Source, lat: str, lon: str, decimal: str | None) -> None:
    north, east = _sizes(source, lat, decimal), _sizes(source, lon, decimal)
    beyond = np.count_nonzero((north > 90) & (north <= 360))
    if beyond > max(len(north) / 10, 1) and not (east > 90).any():
        raise ValueError(
            f"{source.name}: latitude and longitude look swapped, since {lat!r} goes beyond ±90 "
            "and "
            f"{lon!r} does not. If so, give --lat {lon!r} --lon {lat!r}."
        )


def _is_projected(source: Source) -> bool:
    return bool(source.lat_lon) and not all(
        _mostly_within(_sizes(source, name, None), 360) for name in source.lat_lon or ()
    )


def find_lat_lon(source: Source, decimal: str | None, among: list[str] | None = None) -> list[str]:
    """By whole words of the names, passing over columns that are mostly out of range."""
    if source.lat_lon and among is None and not _is_projected(source):
        return source.lat_lon
    named = {
        angle: [name for name in among or source.table.column_names if angle_named(name) == angle]
        for angle in DEGREES
    }
    lats, lons = (
        [name for name in named[angle] if _mostly_within(_sizes(source, name, decimal), limit)]
        for angle, limit in DEGREES.items()
    )
    pairs = [[lat, lon] for lat in lats for lon in lons]
    if len(pairs) > 1:
        ours = _WORDS[LATITUDE] | _WORDS[LONGITUDE]
        pairs = [
            pair for pair in pairs if set(_words(pair[0])) - ours == set(_words(pair[1])) - ours
        ] or pairs
    if len(pairs) == 1:
        return [find_column(source, name) for name in pairs[0]]
    if pairs:
        choices = " or ".join(f"--lat {lat!r} --lon {lon!r}" for lat, lon in pairs[:4])
        raise ValueError(f"{source.name} has several pairs of coordinates. Give {choices}.")
    if named[LATITUDE] and named[LONGITUDE]:
        lat, lon = named[LATITUDE][0], named[LONGITUDE][0]
        check_not_swapped(source, lat, lon, decimal)
        if not all(_mostly_within(_sizes(source, name, decimal), np.inf) for name in (lat, lon)):
            return [lat, lon]  # Reading them will name the first cell at fault.
        raise ValueError(
            f"{source.name}: {lat!r} and {lon!r} are not degrees. If they are projected "
            f"coordinates, name them with --columns and {_OWN_UNITS}."
        )
    raise ValueError(
        f"--eps has a unit, which needs latitude and longitude, but {source.name} has no columns "
        "of "
        f"those names{' among --columns' if among else ''}. If they are degrees, give --lat and "
        f"--lon. If they are projected, {_OWN_UNITS}. It has {source.listing()}."
    )


def default_features(source: Source) -> list[str]:
    """Only what the format or the names mark as coordinates: never an id or a label."""
    if source.default_columns:
        return source.default_columns
    if source.lat_lon and _is_projected(source):
        return source.lat_lon[::-1]
    axes = [name for axis in "xyz" for name in source.table.column_names if _folded(name) == axis]
    if list(map(_folded, axes[:2])) == ["x", "y"]:
        return [find_column(source, name) for name in axes]
    on_earth = source.lat_lon or any(map(angle_named, source.table.column_names))
    hint = (
        "Give --eps a unit, such as 500m, to use latitude and longitude, or name"
        if on_earth
        else "Name"
    )
    raise ValueError(f"{hint} the columns with --columns. {source.name} has {source.listing()}.")


def names_lat_lon(source: Source, among: list[str] | None) -> bool:
    if among is None and source.lat_lon:
        return not _is_projected(source)
    angles = set(map(angle_named, among or source.table.column_names))
    return angles == set(DEGREES) if among else angles >= set(DEGREES)
