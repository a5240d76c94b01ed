"""A convex outline round each cluster."""

import numpy as np
import shapely

from densescan.metrics.formulas import EARTH_RADIUS_M
from densescan.runtime.arrays import Array, Doubles, Int64s

_WORLD = shapely.box(-180, -90, 180, 90)


def _hulls(xy: Array, labels: Int64s) -> Array:
    """`labels` leave no number out."""
    rows = np.flatnonzero(labels >= 0)
    if len(rows) == 0:
        return np.empty(0, object)
    # A line string is far cheaper to make than as many points, but needs two.
    rows = np.concatenate([rows, rows[np.unique(labels[rows], return_index=True)[1]]])
    rows = rows[np.argsort(labels[rows], kind="stable")]
    return shapely.convex_hull(
        shapely.linestrings(xy[rows].astype(np.float64), indices=labels[rows])
    )


def outlines(xy: Array, labels: Int64s, margin: float) -> Array:
    """Anticlockwise polygons of positive area."""
    hulls = _hulls(xy, labels)
    margins = np.maximum(margin, 1e-9 * np.abs(shapely.bounds(hulls)).max(axis=1, initial=1e-100))
    return shapely.orient_polygons(shapely.buffer(hulls, margins, quad_segs=3))


def unwrapped(longitudes: Array, middle: Doubles | float) -> Doubles:
    """Moved by whole turns to within 180° of the middle."""
    return longitudes - 360 * np.round((longitudes - middle) / 360)


def geographic_outlines(lat_lon: Array, labels: Int64s, metres: float) -> Array:
    """In longitude and latitude, cut in two where they cross the antimeridian."""
    (lat, lon), clusters = lat_lon.astype(np.float64).T, labels + 1
    east, north = (np.bincount(clusters, wave(np.radians(lon))) for wave in (np.sin, np.cos))
    lon = unwrapped(lon, np.degrees(np.arctan2(east, north))[clusters])
    # Shrinking longitudes by the cosine makes the margin about as wide as it is high.
    widths = np.cos(np.radians(np.bincount(clusters, lat) / np.bincount(clusters).clip(1))).clip(
        0.01
    )
    margin = max(np.degrees(metres / EARTH_RADIUS_M), 1e-7)
    shapes = outlines(np.column_stack([lon * widths[clusters], lat]), labels, margin)
    for label, shape in enumerate(shapes):
        ring = shapely.get_coordinates(shape) / [widths[label + 1], 1]
        shapes[label] = shapely.Polygon(ring)
        if not _WORLD.contains(shapes[label]):
            turns = shapely.polygons([ring + np.array([turn, 0]) for turn in (-360, 0, 360)])
            pieces = shapely.get_parts(shapely.intersection(turns, _WORLD))
            shapes[label] = shapely.orient_polygons(
                shapely.union_all(pieces[shapely.area(pieces) > 0])
            )
    return shapes
