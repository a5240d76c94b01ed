"""The table of clusters, in the file's own terms."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from densescan.engine.clustering import Clustering
from densescan.engine.summary import summarise
from densescan.runtime.arrays import Int64s
from densescan.tables.extract import Extract
from densescan.tables.formats.catalogue import ending_of
from densescan.tables.formats.json_files import feature, records_of, write_features
from densescan.tables.parsing.cells import plain
from densescan.tables.source import Output, unused_names
from densescan.tables.write import opened, typed_column, write_table


def cluster_table(data: Extract, model: Clustering, labels: Int64s) -> pa.Table:
    """The centre's columns have the features' names, so the table can be clustered in turn."""
    summary, choice = summarise(model, labels, data.X), data.choice
    centres = np.array(summary["centre"].tolist(), np.float64).reshape(-1, len(data.axes))
    theirs: dict[str, Any] = dict(zip(data.axes, centres.T, strict=True))
    typical = data.rows[summary["representative"]]
    for name in choice.by:
        keys = typed_column(data, data.source.table.column_names.index(name))
        theirs.setdefault(name, plain(keys).take(typical).cast(keys.type))
    ours: dict[str, Any] = {name: summary[name] for name in ("cluster", "size", "core")}
    extent = summary["extent"]
    ours |= {"extent_m": extent.round(2)} if choice.in_degrees else {"extent": extent}
    ours["representative_row"] = typical + 1
    ours |= {
        name: summary[name] for name in ("weight", "start", "end", "duration") if name in summary
    }
    if "start" in ours and ours["start"].dtype.kind == "M":
        ours["duration_s"] = ours.pop("duration") / np.timedelta64(1, "s")
        for name in ("start", "end"):
            whole = (ours[name].astype("M8[s]") == ours[name]).all()
            unit = "s" if whole else "us"
            ours[name] = pa.array(
                ours[name].astype(f"M8[{unit}]"), pa.timestamp(unit, model.scheme.time_zone)
            )
    own = list(zip(unused_names(theirs, *ours), ours.values(), strict=True))
    return pa.table(dict([*own[:3], *theirs.items(), *own[3:]]))


def write_clusters(
    table: pa.Table, data: Extract, labels: Int64s, margin: float, path: Path
) -> None:
    """`margin` widens each outline, so that one address still has an area."""
    if ending_of(path) != ".geojson":
        write_table(Output(table), path)
        return
    from densescan.engine.outlines import geographic_outlines, outlines

    with opened(path) as file:
        if data.X.shape[1] not in (2, 3):
            raise ValueError("GeoJSON needs 2 or 3 coordinates")
        if data.choice.in_degrees:
            drawn = geographic_outlines(data.X, labels, margin)
        else:
            drawn = outlines(data.X[:, data.east_first[:2]], labels, margin)
        shapes = (shape.__geo_interface__ for shape in drawn)
        write_features(map(feature, shapes, records_of(table)), file)
