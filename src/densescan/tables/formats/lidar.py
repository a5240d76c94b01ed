"""LAS and LAZ point clouds."""

import copy
import io
import math
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from densescan.runtime.arrays import Array
from densescan.runtime.extras import import_extra
from densescan.tables.formats.arrays import numpy_columns
from densescan.tables.formats.las_sizes import check_records, count_chunks
from densescan.tables.source import Output, Reading, Source
from densescan.tables.text import File

_AXES = ["x", "y", "z"]


def _laspy() -> Any:
    return import_extra("laspy", "lidar", "LAS and LAZ")


def read_cloud(file: File, reading: Reading) -> Source:
    laspy, name, data = _laspy(), file.name, file.read()
    try:
        check_records(data)
        header = laspy.LasHeader.read_from(io.BytesIO(data))
        # The parallel decompressor would allocate a lone chunk's nominal size, which may be huge.
        backends = laspy.LazBackend
        backend = backends.LazrsParallel if count_chunks(data, header) > 1 else backends.Lazrs
        cloud = laspy.read(io.BytesIO(data), laz_backend=backend)
        if len(cloud.points) != header.point_count:
            raise ValueError(f"it holds {len(cloud.points):,} of {header.point_count:,} points")
    except (KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # laspy fails in many ways, and a panic in Rust is no Exception.
        raise ValueError(f"it is damaged, or not a LAS file ({error})") from None
    columns = {}
    for dimension in [*_AXES, *list(cloud.point_format.dimension_names)[3:]]:
        values = np.asarray(cloud[dimension])
        if values.ndim == 1:
            columns[dimension] = values
        else:
            columns |= {f"{dimension}_{at}": part for at, part in enumerate(values.T)}
    return Source(
        name, pa.table(columns), lambda row: f"point {row + 1}", default_columns=_AXES, cloud=cloud
    )


def _new_cloud(positions: Array) -> Any:
    """With the finest decimal scale at which the positions fit LAS's 32-bit integers."""
    laspy = _laspy()
    if positions.shape[1] != 3 or not np.isfinite(positions).all():
        raise ValueError("LAS needs x, y and z in every row")
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.offsets = np.round((positions.min(axis=0) + positions.max(axis=0)) / 2)
    reach = max(float(np.abs(positions - header.offsets).max()), 1)
    header.scales = np.full(3, 10.0 ** math.ceil(math.log10(reach / 2e9)))
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = positions.T
    return cloud


def write_cloud(output: Output, file: BinaryIO, compress: bool) -> None:
    """The header, with its CRS, scale and offset, stays as it is."""
    laspy, table, cloud = _laspy(), output.table, output.source and output.source.cloud
    table = table.drop_columns(table.column_names[:-2] if cloud else list(output.features))
    cloud, added = cloud or _new_cloud(output.positions), numpy_columns(table, role_codes=True)
    cloud = laspy.LasData(copy.deepcopy(cloud.header), cloud.points.copy())
    standard = set(cloud.point_format.dimension_names)
    for name, values in added.items():
        if values.dtype.kind not in "iuf" or len(name.encode()) > 32:
            raise ValueError(f"LAS holds only numbers with short names, unlike column {name!r}")
    cloud.add_extra_dims(
        [
            laspy.ExtraBytesParams(name, values.dtype)
            for name, values in added.items()
            if name not in standard
        ]
    )
    for name, values in added.items():
        cloud[name] = values
        if not np.array_equal(cloud[name], values, equal_nan=True):
            raise ValueError(f"column {name!r} does not fit LAS's field of that name")
    try:
        cloud.write(file, do_compress=compress)
    except laspy.LaspyException as error:
        raise ValueError(f"the input's header is not valid LAS ({error!r})") from None
