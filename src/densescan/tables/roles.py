"""Each row's cluster and role, as every command counts and writes them."""

import numpy as np
import pyarrow as pa

from densescan.runtime.arrays import Array, Int64s
from densescan.tables.source import unused_names

ROLES = ("noise", "border", "core", "skipped")
SKIPPED_LABEL = -2  # Where a format has no empty cell.


def roles_of(labels: Int64s, core: Array | None = None) -> Array:
    """Places in ROLES. `labels` are the fit's own: noise that is given a cluster stays noise."""
    roles = (labels >= 0).astype(np.uint8)
    if core is not None:
        roles[core] = ROLES.index("core")
    return roles


def labelled(
    table: pa.Table, rows: Int64s, labels: Int64s, roles: Array, dtype: type = np.int32
) -> pa.Table:
    """The table with two more columns. `labels` and `roles` are those of the `rows` used."""
    clusters: Array = np.full(len(table), SKIPPED_LABEL, dtype)
    codes = np.full(len(table), ROLES.index("skipped"), np.uint8)
    clusters[rows], codes[rows] = labels, roles
    cluster, role = unused_names(table.column_names, "cluster", "role")
    table = table.append_column(cluster, pa.array(clusters, mask=clusters == SKIPPED_LABEL))
    return table.append_column(role, pa.array(ROLES).take(codes))
