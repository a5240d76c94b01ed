"""A column with a vector in each cell serves as X, in every library's form."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from densescan import DBSCAN, HDBSCAN, OPTICS, StreamingDBSCAN, distance, k_distances, scores
from densescan.inputs.points import as_matrix
from densescan.stories import find_stories

X = np.array([[0, 1, 2], [0, 1, 2.5], [0, 1.5, 2], [9, 9, 9], [9, 9, 9.5], [9, 9.5, 9]], np.float32)
LABELS, F32 = [0, 0, 0, 1, 1, 1], pa.float32()
FORMS = {
    "pandas": lambda rows: pd.Series(rows, range(10, 10 + len(rows)), object),
    "pandas table": lambda rows: pd.DataFrame({"e": pd.Series(rows, dtype=object)}),
    "pandas values": lambda rows: pd.Series(rows, dtype=object).to_numpy(),
    "pandas on Arrow": lambda rows: pd.Series(rows, dtype=pd.ArrowDtype(pa.list_(F32))),
    "list": lambda rows: pa.array([[7], *rows], pa.list_(F32))[1:],
    "large list": lambda rows: pa.chunked_array([rows[:2], rows[2:]], pa.large_list(F32)),
    "list view": lambda rows: pa.array(rows, pa.list_view(F32)),
    "Arrow table": lambda rows: pa.table({"e": pa.array(rows, pa.list_(F32))}),
    "Polars": lambda rows: pl.from_arrow(pa.array(rows, pa.list_(F32))),
    "Polars table": lambda rows: pl.from_arrow(pa.table({"e": pa.array(rows, pa.list_(F32))})),
}
FIXED = {
    "fixed size": lambda rows: pa.array([X[0], *rows], pa.list_(F32, 3))[1:],
    "tensor": lambda rows: pa.FixedShapeTensorArray.from_numpy_ndarray(np.array(rows)),
    "Polars array": lambda rows: pl.Series(np.array(rows)),
}


@pytest.mark.parametrize("form", (FORMS | FIXED).values(), ids=list(FORMS | FIXED))
def test_every_way_in(form):
    column = form(list(X))
    assert_array_equal(as_matrix(column), X, strict=True)
    for model in (DBSCAN(1, min_samples=3), HDBSCAN(3), StreamingDBSCAN(1, min_samples=3)):
        assert_array_equal(model.fit_predict(column), LABELS)
        assert (model.n_features_in_, hasattr(model, "feature_names_in_")) == (3, False)
        assert model.predict(column).tolist() == model.predict(X).tolist() == LABELS
    assert_array_equal(OPTICS(min_samples=3).fit_predict(column), LABELS)
    assert_array_equal(k_distances(column, 2), [0.5] * 6)
    assert_array_equal(distance(column, X[0])[:3], [0, 0.5, 0.5])
    assert scores.dbcv(column, LABELS) == scores.dbcv(X, LABELS)


def test_the_embeddings_of_stories():
    texts = ["Dam bursts", "Town flooded", "Rescue begins", "Chess final", "A draw", "Rematch set"]
    assert find_stories(texts, embeddings=pd.Series(list(X)), eps=0.05).labels.tolist() == LABELS


@pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))
@pytest.mark.parametrize("row", [0, 4])
@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (None, " of X has no vector"),
        ([1.0, 2.0], " of X has 2 numbers, but other rows have 3"),
        ([], " of X has 0 numbers"),
        ([1.0, None, 2.0], ", column 1 of X is NaN"),
    ],
)
def test_a_bad_row_is_named(form, row, cell, message):
    rows = X.tolist()
    rows[row] = cell
    with pytest.raises(ValueError, match=f"Row {row}{message}"):
        DBSCAN().fit(form(rows))


@pytest.mark.parametrize("form", [pd.DataFrame, pa.table, pl.DataFrame])
def test_vectors_beside_other_columns_are_refused(form):
    with pytest.raises(ValueError, match="Column 'e' of X holds vectors"):
        DBSCAN().fit(form({"id": list(range(6)), "e": X.tolist()}))


def test_an_arrow_column_is_read_in_place():
    column = pa.FixedSizeListArray.from_arrays(pa.array(X.ravel()), 3)
    assert np.shares_memory(as_matrix(column), X)


def test_cells_that_are_nearly_vectors_are_named():
    with pytest.raises(ValueError, match="holds lists as text"):
        DBSCAN().fit(pd.Series(map(str, X.tolist())))
    with pytest.raises(ValueError, match=r"has the shape \(1, 3\)"):
        DBSCAN().fit(pd.Series(list(X[:, None])))
