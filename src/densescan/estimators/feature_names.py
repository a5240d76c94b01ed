"""Keeps the columns of later rows in step with those that an estimator first saw."""

import reprlib
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from densescan.inputs.axis_names import names_axes, names_longitude_first
from densescan.inputs.containers import column_names, select_columns, text_names
from densescan.inputs.points import as_matrix


def note_columns(estimator: Any, X: Any) -> None:
    """Sets `n_features_in_` and `feature_names_in_`, also for tables that scikit-learn ignores."""
    validate_data(estimator, X, skip_check_array=True)
    if names := text_names(column_names(X)):
        estimator.feature_names_in_ = np.array(names, object)


def in_fitted_order(
    estimator: Any, X: Any, metric: object, longitude_first: bool
) -> tuple[Any, bool]:
    """Later rows, with latitude first, and whether that reversed their columns.

    Rows without names have the fit's order, which `longitude_first` gives.
    """
    names, fitted = column_names(X), list(getattr(estimator, "feature_names_in_", ()))
    reordered = False
    if names_axes(names, metric):
        if not fitted:
            longitude_first = names_longitude_first(names, metric)
        elif names == fitted[::-1]:
            X, names, reordered = select_columns(X, fitted), fitted, True
    if fitted and text_names(names) and names != fitted:
        if type(X).__module__.startswith("pandas"):  # scikit-learn's checks expect its words.
            validate_data(estimator, X, reset=False, skip_check_array=True, ensure_2d=False)
        raise ValueError(
            "The feature names should match those that were passed during fit, in the same "
            f"order: {reprlib.repr(fitted)}, not {reprlib.repr(names)}."
        )
    if longitude_first and not (isinstance(X, list) and not X):
        X = as_matrix(X, least_rows=0)[:, ::-1]
    return X, longitude_first != reordered
