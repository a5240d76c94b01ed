"""The table of what goes with what: the docs show it, and every way in obeys it."""

import dask.array as da
import numpy as np
import pytest

from densescan import DBSCAN, HDBSCAN, StreamingDBSCAN, k_distances
from densescan.dask import dbscan as dask_dbscan
from densescan.engine.support import CONFLICTS, TAKES_METRIC, Feature
from densescan.metrics.catalogue import make_metric
from tests.support.paths import ROOT

NAMES = (
    "euclidean sqeuclidean seuclidean manhattan chebyshev minkowski mahalanobis cosine correlation "
    "hamming jaccard canberra haversine geo precomputed"
)
METRICS = {f"`{name}`": make_metric(name) for name in NAMES.split()} | {
    "a function": make_metric(min),
    "scikit-learn's other names": make_metric("braycurtis"),
}
GIVEN = {"`seuclidean`": {"V": [1.0]}, "`mahalanobis`": {"VI": [[1.0]]}}


def metrics_of(feature):
    takes = TAKES_METRIC.get(feature, lambda metric: True)
    taken = {name: name for name, metric in METRICS.items() if takes(metric)}
    for name, params in GIVEN.items():
        has_params = feature is not Feature.DASK
        if name not in taken and has_params and takes(make_metric(name.strip("`"), None, params)):
            taken[name] = f"{name} only with its `{next(iter(params))}`"
    left_out = [name for name in METRICS if name not in taken]
    if len(left_out) > len(taken):
        return ", ".join(taken.values())
    conditional = [shown for name, shown in taken.items() if shown != name]
    listed = f"All but {', '.join(left_out)}" if left_out else "All"
    return listed + "".join(f"; {shown}" for shown in conditional)


def markdown():
    lines = ["| Feature | Does not go with | Metrics that it takes |", "|---|---|---|"]
    for feature in Feature:
        if feature in CONFLICTS or feature in TAKES_METRIC:
            others = [
                other.replace("The ", "the ").replace("A ", "a ")
                for other in Feature
                if other in CONFLICTS.get(feature, ()) or feature in CONFLICTS.get(other, ())
            ]
            name = (
                feature
                if "=" in feature or feature in ("knn", "deduplicate")
                else feature[0].upper() + feature[1:]
            )
            lines.append(f"| {name} | {', '.join(others)} | {metrics_of(feature)} |")
    return "\n".join(lines)


def test_the_docs_show_the_table():
    page = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert markdown() in page, f"docs/reference.md should have:\n{markdown()}"


X = np.eye(3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HDBSCAN(algorithm="hnsw").fit(X), "HDBSCAN does not go with algorithm='hnsw'"),
        (lambda: k_distances(X, 2, algorithm="hnsw"), "choosing eps does not go with algorithm"),
        (lambda: DBSCAN("auto").fit(X, groups=[1, 1, 2]), "choosing eps does not go with groups"),
        (lambda: DBSCAN(device="cuda").fit(X, groups=[1, 1, 2]), "GPU does not go with groups"),
        (lambda: StreamingDBSCAN().insert(X, None, [1, -1, 1]), r"such as sample_weight\[1\]"),
        (lambda: StreamingDBSCAN(metric="seuclidean").insert(X), "without metric_params"),
        (lambda: StreamingDBSCAN(metric="mahalanobis").insert(X), r"'mahalanobis'\. Drop"),
        (lambda: dask_dbscan(da.from_array(X), "auto"), "Dask does not go with choosing eps"),
        (lambda: dask_dbscan(da.from_array(X), 1, metric="precomputed"), "Dask does not go with"),
    ],
)
def test_the_library_obeys_it(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method optics --save m", "--method optics does not go with --save"),
        ("--method hdbscan --device cuda", "--device cuda does not go with --method hdbscan"),
        ("--eps 1 --workers 2 --by k", "Dask does not go with --by"),
        ("--eps 1 --workers 2 --plot p.png", "Dask does not go with --plot"),
        ("--workers 2", "Dask does not go with choosing eps"),
    ],
)
def test_the_command_names_its_options_before_it_reads(run, options, message):
    assert run(f"cluster missing.csv {options}").refused(message)
