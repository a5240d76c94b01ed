"""The forms that X may take, and those that are refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csc_array, csr_array

from densescan import DBSCAN

TIMES = pd.Timestamp("2026-03-29 00:10") + pd.to_timedelta([0, 30, 60, 91, 100], "min")
LINE = np.array([[0, 0], [1, 0], [2, 0], [10, 0], [11, 0], [30, 0]], float)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("column", [list(TIMES.to_pydatetime()), list("12345")])
def test_dates_and_text_are_not_coordinates(form, column):
    with pytest.raises(ValueError, match="Column 't' of X holds"):
        DBSCAN().fit(form({"x": [0.0] * 5, "t": column}))


def test_memory_mapped_input(tmp_path):
    np.save(tmp_path / "x.npy", LINE)
    labels = DBSCAN(1, min_samples=2).fit_predict(np.load(tmp_path / "x.npy", mmap_mode="r"))
    assert_array_equal(labels, [0, 0, 0, 1, 1, -1])


FORMS = {
    "list": np.ndarray.tolist,
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": lambda X: np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape),
    "int64": lambda X: X.astype(np.int64),
    "float16": lambda X: X.astype(np.float16),
    "object": lambda X: X.astype(object),
    "pandas": pd.DataFrame,
    "nullable pandas": lambda X: pd.DataFrame(X).convert_dtypes(),
    "Polars": pl.DataFrame,
    "Arrow": lambda X: pa.table({"x": X[:, 0], "y": X[:, 1]}),
    "sparse": csc_array,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))
def test_forms_of_input(form, algorithm):
    X = form(np.array([[0.0, 0], [0, 1], [5, 5], [5, 6], [9, 0]]))
    labels = DBSCAN(1, min_samples=2, algorithm=algorithm).fit_predict(X)
    assert_array_equal(labels, [0, 0, 1, 1, -1])


def test_sparse_rows_of_any_width():
    X = csr_array(([1.0, 2, 3], [5, 5, 2**40], [0, 1, 2, 3]), (3, 2**41))
    model = DBSCAN(0.1, min_samples=2, metric="cosine").fit(X)
    assert_array_equal(model.labels_, [0, 0, -1])
    assert_array_equal(model.predict(X), [0, 0, -1])
    assert model.components_.shape == (2, 2**41)


@pytest.mark.parametrize("last", [0, -1, -(2**31)])
def test_a_broken_sparse_matrix_is_refused(last):
    X = csr_array(np.eye(3))
    X.indptr[-1] = last
    with pytest.raises(ValueError, match="indptr decreases"):
        DBSCAN().fit(X)
