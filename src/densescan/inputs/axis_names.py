"""Which column names mean latitude and longitude, for the library and the command alike."""

import re
import unicodedata
from typing import Any

from densescan.inputs.containers import column_names, select_columns

LATITUDE, LONGITUDE = "latitude", "longitude"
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
_ON_THE_SPHERE = ("geo", "haversine")


def folded(name: str) -> str:
    """The form in which two spellings of a name compare equal."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+|\d+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def angle_named(name: object) -> str | None:
    """LATITUDE, LONGITUDE or None, by whole words: "pickupLat" is one, and "plate" is not."""
    words = _words(str(name))
    angles = [angle for angle, spellings in _WORDS.items() if spellings & words]
    return angles[0] if len(angles) == 1 else None


def coordinate_pairs(lats: list[str], lons: list[str]) -> list[list[str]]:
    """The [latitude, longitude] that belong together: those whose other words agree, if any do."""
    pairs = [[lat, lon] for lat in lats for lon in lons]
    ours = _WORDS[LATITUDE] | _WORDS[LONGITUDE]
    return [pair for pair in pairs if _words(pair[0]) - ours == _words(pair[1]) - ours] or pairs


def names_axes(names: list[Any] | None, metric: object) -> bool:
    """Whether the metric takes [latitude, longitude], and two columns' names say which is which."""
    on_the_sphere = isinstance(metric, str) and metric in _ON_THE_SPHERE
    return on_the_sphere and names is not None and len(names) == 2 and any(map(angle_named, names))


def names_longitude_first(names: list[Any] | None, metric: object) -> bool:
    """Whether the metric takes [latitude, longitude], and two columns' names say the reverse."""
    if names is None or not names_axes(names, metric):
        return False
    first, second = map(angle_named, names)
    if first == second:
        raise ValueError(
            f"Metric {metric!r} needs a latitude and a longitude, but the columns {names[0]!r} "
            f"and {names[1]!r} are both named as a {first}. Choose other columns, or rename them."
        )
    return first == LONGITUDE or second == LATITUDE


def latitude_first(X: Any, metric: object) -> Any:
    """X, or where its names call for that, a table of its kind with the two columns swapped."""
    if hasattr(type(X), "iloc") and X.ndim == 1 and len(X) == 2:  # A row of a table.
        return X.iloc[::-1] if names_longitude_first(list(X.index), metric) else X
    names = column_names(X)
    return select_columns(X, names[::-1]) if names and names_longitude_first(names, metric) else X
