"""DBSCAN of data that outgrows one machine. It needs the extra `dask`."""

from densescan.runtime.extras import import_extra

import_extra("dask.array", "dask", "densescan.dask")

from densescan.dask.graph import dbscan  # noqa: E402

__all__ = ["dbscan"]
