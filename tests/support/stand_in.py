"""A pytest plugin that puts our estimators in place of scikit-learn's, for its own tests."""

import inspect
import re

import pytest
import sklearn.cluster
from sklearn.neighbors import BallTree, KDTree

import densescan

for name in ("DBSCAN", "dbscan", "HDBSCAN", "OPTICS"):
    setattr(sklearn.cluster, name, getattr(densescan, name))

REFUSAL = "expects a refusal of what we can do"
EXPECTED_FAILURES = {
    r"test_labelling_distinct.*": "reads the private _single_linkage_tree_",
    r"test_hdbscan_default_copy_warning": "expects a deprecation warning",
    r"test_hdbscan_(precomputed_non_brute|cosine_metric_invalid_algorithm|sparse)\[.*": REFUSAL,
    r"test_hdbscan_precomputed_copy\[.*False\]": "expects its input to be overwritten",
    r"test_hdbscan_tree_invalid_metric": REFUSAL,
    r"test_hdbscan_algorithms\[haversine-ball_tree\]": "passes latitudes out of range",
}


def _reason(item):
    if "perfomed" in inspect.getsource(item.function):
        return "expects a message with a typo that scikit-learn has since mended"
    if item.originalname == "test_hdbscan_algorithms":
        metric, algorithm = item.callspec.params["metric"], item.callspec.params["algo"]
        tree = {"kd_tree": KDTree, "ball_tree": BallTree}.get(algorithm)
        # We too refuse two names that SciPy has dropped, and these rows as latitudes.
        if tree and metric not in (*tree.valid_metrics, "wminkowski", "matching", "haversine"):
            return REFUSAL
    return next(
        (why for tests, why in EXPECTED_FAILURES.items() if re.fullmatch(tests, item.name)), None
    )


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := _reason(item):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
