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
_CAPITALISED_WORD = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# In full, they end no other word but "colatitude", so they need no gap before them.
_WORD_ENDING = re.compile(r"((?<!\bco)latitude|longitude|\b(?:lat|lon|lng))s?(?![^\W\d_])")


def folded(name: str) -> str:
    """The form in which two spellings of a name compare equal."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _words(name: str) -> set[str]:
    spaced = folded(_CAPITALISED_WORD.sub(" ", name)).replace("_", " ")
    return set(re.findall(r"[^\W\d]+|\d+", _WORD_ENDING.sub(r" \1", spaced)))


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


def _are_twins(lat_name: object, lon_name: object) -> bool:
    """Whether one turns into the other by "lon" for "lat", as "XLAT" does into "XLONG"."""
    lat_text, lon_text = folded(str(lat_name)), folded(str(lon_name))
    return any(
        lat_text[: found.start()] + spelling + lat_text[found.end() :] == lon_text
        for found in re.finditer("lat", lat_text)
        for spelling in _WORDS[LONGITUDE]
    )


def angles_named(first: object, second: object) -> tuple[str | None, str | None]:
    """As `angle_named`, for two names, which can say more together than apart."""
    if _are_twins(first, second):
        return LATITUDE, LONGITUDE
    if _are_twins(second, first):
        return LONGITUDE, LATITUDE
    return angle_named(first), angle_named(second)


def names_axes(names: list[Any] | None, metric: object) -> bool:
    """Whether the metric takes [latitude, longitude], and two columns' names say which is which."""
    on_the_sphere = isinstance(metric, str) and metric in _ON_THE_SPHERE
    return on_the_sphere and names is not None and len(names) == 2 and any(angles_named(*names))


def names_longitude_first(names: list[Any] | None, metric: object) -> bool:
    """Whether the metric takes [latitude, longitude], and two columns' names say the reverse."""
    if names is None or not names_axes(names, metric):
        return False
    first, second = angles_named(*names)
    if first == second:
        raise ValueError(
            f"Metric {metric!r} needs a latitude and a longitude, but the columns {names[0]!r} "
            f"and {names[1]!r} are both named as a {first}. Choose other columns, or rename them."
        )
    return first == LONGITUDE or second == LATITUDE


def latitude_first(X: Any, metric: object) -> Any:
    """X, or where its names call for that, a table of its kind with the two columns swapped."""
    names = column_names(X)
    return select_columns(X, names[::-1]) if names and names_longitude_first(names, metric) else X
