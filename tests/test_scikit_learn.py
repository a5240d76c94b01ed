"""scikit-learn's own checks and tests, run against our estimators."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from densescan import DBSCAN, HDBSCAN, OPTICS


@parametrize_with_checks([DBSCAN(), HDBSCAN(), OPTICS()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("module", ["test_dbscan", "test_hdbscan", "test_optics"])
def test_its_own_suite(module, tmp_path):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "-pno:cacheprovider",
        "-pstand_in",
    ]
    run = subprocess.run(
        [*command, "--pyargs", f"sklearn.cluster.tests.{module}"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parent)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-5000:]
