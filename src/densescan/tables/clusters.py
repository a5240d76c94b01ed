"""The table of clusters, in the file's own terms."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from densescan.engine.clustering import Clustering
from densescan.engine.summary import summarise
from densescan.runtime.arrays import Int64s
from densescan.tables import json_files
from densescan.tables.extract import GROUP_SEPARATOR, Extract
from densescan.tables.source import is_text, unused_names
from densescan.tables.write import ending_of, opened, write_table


def cluster_table(data: Extract, model: Clustering, labels: Int64s) -> pa.Table:
    """The centre's columns have the features' names, so the table can be clustered in turn."""
    summary, choice = summarise(model, labels, data.X), data.choice
    centres = np.array(summary["centre"].tolist(), np.float64).reshape(-1, len(choice.features))
    theirs: dict[str, Any] = dict(zip(choice.features, centres.T, strict=True))
    for at, name in enumerate(choice.by or ()):
        theirs.setdefault(
            name,
            pa.array([key.split(GROUP_SEPARATOR)[at] for key in summary["group"]], pa.string()),
        )
    ours: dict[str, Any] = {name: summary[name] for name in ("cluster", "size", "core")}
    extent = summary["extent"]
    ours |= {"extent_m": extent.round(2)} if choice.in_degrees else {"extent": extent}
    ours["representative_row"] = data.rows[summary["representative"]] + 1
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


def _inert(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A spreadsheet would run text that starts like a formula. Signed numbers may stay."""
    if not is_text(cells):
        return cells
    formula = compute.match_substring_regex(cells, r"^(?:[=@]|[-+].*[^\d.,])")
    return compute.if_else(formula, compute.binary_join_element_wise("'", cells, ""), cells)


def write_clusters(
    table: pa.Table, data: Extract, labels: Int64s, margin: float, path: Path
) -> None:
    """`margin` widens each outline, so that one address still has an area."""
    ending = ending_of(path)
    with opened(path) as file:
        if ending in (".csv", ".tsv"):
            names = _inert(pa.array(table.column_names)).to_pylist()
            table = pa.table([_inert(cells) for cells in table.columns], names)
        if ending != ".geojson":
            write_table(table, file, ending)
            return
        from densescan.engine.outlines import geographic_outlines, outlines

        if data.X.shape[1] not in (2, 3):
            raise ValueError("GeoJSON needs 2 or 3 coordinates")
        if data.choice.in_degrees:
            drawn = geographic_outlines(data.X, labels, margin)
        else:
            drawn = outlines(data.X[:, data.choice.east_first[:2]], labels, margin)
        shapes = zip(drawn, json_files.records_of(table), strict=True)
        features = (
            {"type": "Feature", "geometry": shape.__geo_interface__, "properties": record}
            for shape, record in shapes
        )
        json_files.write_features(features, file)
