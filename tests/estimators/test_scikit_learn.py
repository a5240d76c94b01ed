"""scikit-learn's own checks and tests, run against our estimators."""

import os
import subprocess
import sys

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from densescan import DBSCAN, HDBSCAN, OPTICS

HERE = np.zeros((3, 1))


@parametrize_with_checks([DBSCAN(), HDBSCAN(), OPTICS()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize("module", ["test_dbscan", "test_hdbscan", "test_optics"])
def test_its_own_suite(module, tmp_path):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "-pno:cacheprovider",
        "-ptests.support.stand_in",
    ]
    run = subprocess.run(
        [*command, "--pyargs", f"sklearn.cluster.tests.{module}"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert run.returncode == 0, run.stdout[-5000:]


@pytest.mark.parametrize(
    ("requests", "time_eps"),
    [({"times": True}, 1), ({"times": "when"}, 1), ({"groups": True}, None)],
)
def test_a_pipeline_routes_what_the_fit_requests(requests, time_eps):
    given = {name if alias is True else alias: [1, 1, 9] for name, alias in requests.items()}
    with sklearn.config_context(enable_metadata_routing=True):
        model = DBSCAN(min_samples=2, time_eps=time_eps).set_fit_request(**requests)
        pipeline = sklearn.clone(make_pipeline(StandardScaler(), model))
        assert_array_equal(pipeline.fit_predict(HERE, **given), [0, 0, -1])
        assert_array_equal(pipeline.fit(HERE, **given).predict(HERE, **given), [0, 0, -1])
