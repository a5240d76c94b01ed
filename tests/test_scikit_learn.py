"""scikit-learn's own checks and tests, run against our estimators."""

import subprocess
import sys

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from densescan import DBSCAN


@parametrize_with_checks([DBSCAN()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("module", ["test_dbscan"])
def test_its_own_suite(module, tmp_path):
    code = f"""
import sys, pytest, sklearn.cluster, densescan
sklearn.cluster.DBSCAN, sklearn.cluster.dbscan = densescan.DBSCAN, densescan.dbscan
sys.exit(pytest.main(["-q", "-pno:cacheprovider", "--pyargs", "sklearn.cluster.tests.{module}"]))
"""
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-5000:]
