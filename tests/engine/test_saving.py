"""Model files, pickles and clones."""

import io
import json
import pickle
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy.sparse import csr_array, issparse, random_array
from sklearn.base import clone

from densescan import DBSCAN, distance, load
from tests.support.commands import write
from tests.support.paths import DATA

FORMAT_1 = DATA / "model-format-1.zip"
rng = np.random.default_rng(0)
X = rng.random((80, 2))
TIMES = pd.Series(pd.date_range("2026-01-01", periods=80, freq="min", tz="Asia/Tokyo"))

FITS = {
    "table": (DBSCAN(0.1), pd.DataFrame(X, columns=["é", "y"]), {}),
    "geo": (DBSCAN("12km", metric="geo", min_samples=np.int64(3)), X.astype("f4"), {}),
    "weighted box": (
        DBSCAN(0.2, metric="p", p=3, metric_params={"w": X[0]}, periodic=(1, np.inf)),
        X,
        {},
    ),
    "fitted variances": (DBSCAN(0.4, metric="seuclidean"), X, {}),
    "fitted covariance": (DBSCAN(0.4, metric="mahalanobis"), X, {}),
    "sides": (
        DBSCAN(0.4, time_eps=pd.Timedelta("20min")),
        X,
        {"times": TIMES, "groups": ["a", "b"] * 40},
    ),
    "numeric sides": (DBSCAN(0.4, time_eps=30), X, {"times": range(80), "groups": [1, 2] * 40}),
    "sparse": (DBSCAN(0.5, metric="cosine"), random_array((80, 30), density=0.1, rng=rng), {}),
    "precomputed": (DBSCAN(0.1, metric="precomputed"), csr_array(distance(X[:, None], X)), {}),
    "no cores": (DBSCAN(1e-9), X, {}),
}


@pytest.mark.parametrize(("model", "points", "sides"), FITS.values(), ids=list(FITS))
def test_round_trips(model, points, sides, tmp_path):
    model = clone(model).fit(points, sample_weight=np.arange(80) % 3 + 0.5, **sides)
    predicted = model.predict(points, **sides)
    model.save(tmp_path / "model", keep_rows=True)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.labels_, model.labels_)
        assert_array_equal(copy.predict(points, **sides), predicted)
        assert_array_equal(copy.assign_noise(), model.assign_noise())
        assert_equal(copy.summary() | {"centre": 0}, model.summary() | {"centre": 0})
        refit = clone(copy).fit(points, sample_weight=np.arange(80) % 3 + 0.5, **sides)
        assert_array_equal(refit.labels_, model.labels_)


@pytest.mark.parametrize(("model", "points", "sides"), FITS.values(), ids=list(FITS))
def test_a_file_without_the_other_rows_predicts_and_sums_up(model, points, sides, tmp_path):
    model = clone(model).fit(points, sample_weight=np.arange(80) % 3 + 0.5, **sides)
    model.save(tmp_path / "first")
    load(tmp_path / "first").save(tmp_path / "second")
    for copy in (load(tmp_path / "first"), pickle.loads(pickle.dumps(load(tmp_path / "second")))):
        assert_array_equal(copy.labels_, model.labels_)
        assert_array_equal(copy.core_sample_indices_, model.core_sample_indices_)
        assert_array_equal(copy.predict(points, **sides), model.predict(points, **sides))
        assert_equal(dense_summary(copy), dense_summary(model))
        assert list(copy.summary()) == list(model.summary())
        with pytest.raises(ValueError, match=r"assign_noise needs every fitted row.*keep_rows"):
            copy.assign_noise()
        with pytest.raises(ValueError, match="needs every fitted row"):
            copy.save(tmp_path / "third", keep_rows=True)


def dense_summary(model):
    summary = model.summary()
    centres = [row.toarray() if issparse(row) else row for row in summary.get("centre", ())]
    return summary | {"centre": centres}


def test_format_1_opens_whole():
    """The file is never regenerated: every release must open it."""
    model = load(FORMAT_1)
    assert (model.eps, model.min_samples, model.metric, model.time_eps) == ("500m", 2, "geo", "1h")
    assert_array_equal(model.labels_, [0, 0, -1, 1, 1])
    assert_array_equal(model.feature_names_in_, ["lat", "lon"])
    assert model.summary()["weight"].tolist() == [3, 2]
    new = pd.DataFrame({"lat": [48.2, 48.2], "lon": [16.372, 16.372]})
    times = np.array(["2026-01-01T12:30"] * 2, "M8[s]")
    assert_array_equal(model.predict(new, times=times, groups=["tram", "bus"]), [1, 0])


def test_a_new_process_predicts_the_same(tmp_path):
    model = DBSCAN(1, min_samples=3).fit(np.c_[[0, 0.25, 0.5, 2, 2.25, 2.5, 2.75, 3.75]])
    model.save(tmp_path / "m")
    code = "import densescan; print(densescan.load('m').predict([[1.125], [1.375], [-1], [4.5]]))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output == "[ 0  1  0 -1]\n"


def test_a_failed_save_keeps_the_old_file(tmp_path):
    write(tmp_path / "m", "old")
    with pytest.raises(TypeError, match="callable"):
        DBSCAN(metric=lambda a, b: 1).fit(X[:3]).save(tmp_path / "m")
    assert [path.read_text("utf-8") for path in tmp_path.iterdir()] == ["old"]


def npy(array, shape=None):
    buffer = io.BytesIO()
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": shape or array.shape}
    np.lib.format.write_array_header_1_0(buffer, header)
    return buffer.getvalue() + array.tobytes()


def altered(header_changes=(), **arrays):
    buffer = io.BytesIO()
    with zipfile.ZipFile(FORMAT_1) as old, zipfile.ZipFile(buffer, "w") as new:
        header = json.loads(old.read("header.json")) | dict(header_changes)
        parts = {header[key]["$array"]: data for key, data in arrays.items()}
        parts["header.json"] = json.dumps(header)
        for name in old.namelist():
            new.writestr(name, parts.get(name) or old.read(name))
    return buffer.getvalue()


DAMAGE = {
    "empty": (lambda: b"", "not a densescan model"),
    "pickle": (lambda: pickle.dumps(DBSCAN()), "not a densescan model"),
    "truncated": (lambda: FORMAT_1.read_bytes()[:-40], "cut short"),
    "flipped bit": (lambda: FORMAT_1.read_bytes().replace(b"500m", b"501m"), "CRC"),
    "newer": (lambda: altered({"version": 3}), "version 3.*Upgrade"),
    "huge promise": (lambda: altered(labels=npy(np.arange(5), (10**12,))), "promises"),
    "objects": (lambda: altered(labels=npy(np.array([None] * 5))), "promises"),
    "rows out of range": (lambda: altered(core_rows=npy(np.arange(4) * 9)), "core rows"),
    "missing part": (lambda: altered({"sides": None}), "damaged"),
}


@pytest.mark.parametrize(("content", "message"), DAMAGE.values(), ids=list(DAMAGE))
def test_bad_files(content, message, tmp_path):
    (tmp_path / "m").write_bytes(content())
    tracemalloc.start()
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "m")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


@pytest.mark.parametrize("groups", [["Ann", "Ann", "Secret"], [("Ann", 1)] * 2 + [("Secret", 1)]])
@pytest.mark.parametrize("form", [np.array, csr_array])
def test_a_file_tells_nothing_of_rows_that_are_not_core(groups, form, tmp_path):
    border, noise, weight, time = 1.9876, 1234.5678, 0.3456, 8765.4321
    model = DBSCAN(1, min_samples=3, time_eps=9).fit(
        form([[0.5], [0.75], [1.0], [border], [noise]]),
        sample_weight=[1, 1, 1, 1, weight],
        times=[0, 1, 2, 1, time],
        groups=groups[:2] + groups,
    )
    assert_array_equal(model.labels_, [0, 0, 0, 0, -1])
    secrets = [b"Secret", *(np.float64(value).tobytes() for value in (border, noise, weight, time))]
    for keep_rows in (False, True):
        model.save(tmp_path / "model", keep_rows=keep_rows)
        with zipfile.ZipFile(tmp_path / "model") as archive:
            content = b"".join(map(archive.read, archive.namelist()))
        assert [secret in content for secret in secrets] == [keep_rows] * 5


def test_nor_does_it_hold_given_distances(tmp_path):
    x = np.c_[[0, 0.5, 1234.5678]]
    DBSCAN(1, min_samples=2, metric="precomputed").fit(abs(x - x.T)).save(tmp_path / "model")
    assert x[2].tobytes() not in (tmp_path / "model").read_bytes()
    assert_array_equal(load(tmp_path / "model").predict(abs(x - x.T)), [0, 0, -1])
    assert not hasattr(load(tmp_path / "model"), "components_")
