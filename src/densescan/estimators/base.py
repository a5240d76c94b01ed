"""What the estimators share."""

import dataclasses
import math
import os
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from densescan.engine.checks import check_matrix_labels
from densescan.engine.dbscan.model import DbscanModel
from densescan.engine.hdbscan.model import HdbscanModel
from densescan.engine.saving import Pickled, pack, save_file, unpack
from densescan.estimators.feature_names import in_fitted_order, note_columns
from densescan.inputs.axis_names import latitude_first
from densescan.inputs.containers import column_names, text_names
from densescan.inputs.devices import is_on_gpu, to_host
from densescan.inputs.parameters import thread_count
from densescan.inputs.points import naming_given_columns
from densescan.inputs.vectors import stacked
from densescan.runtime.arrays import Int64s

Model = TypeVar("Model", DbscanModel, HdbscanModel)
Result = TypeVar("Result")


class Clusterer(Pickled, ClusterMixin, BaseEstimator):
    metric: Any
    # The engine takes latitude first. Results, and later arrays, follow the order of the fit's X.
    _longitude_first = False

    def _fit_with(self, fit: Callable[[Any], Result], X: Any) -> Result:
        """Gives `fit` the rows with a named latitude first, and then notes the columns of X."""
        X = stacked(X)
        check_matrix_labels(X, self.metric)
        rows = latitude_first(X, self.metric)
        with naming_given_columns(rows is not X):
            result = fit(rows)
        if (type(X) is np.ndarray or is_on_gpu(X)) and not hasattr(self, "feature_names_in_"):
            self.n_features_in_ = X.shape[1]
        else:
            note_columns(self, X)
        self._longitude_first = rows is not X
        return result

    def _in_given_order(self, points: Any) -> Any:
        return points[..., ::-1].copy() if self._longitude_first else points

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags


class Predictor(Clusterer, Generic[Model]):
    """One that keeps its model, to predict with and to save."""

    n_jobs: int | None
    verbose: bool

    def __getstate__(self) -> dict[str, Any]:
        """A pickle opens without a GPU."""
        state = {name: to_host(value) for name, value in vars(self).items()}
        if model := state.pop("_model", None):
            state["_saved"] = pack(model, keep_rows=getattr(model, "saved_summary", None) is None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if saved := self.__dict__.pop("_saved", None):
            self._model: Model = unpack(saved)

    def _adopt(self, model: Model) -> Self:
        self._model = model
        self.algorithm_ = model.algorithm
        self.recall_ = math.nan if model.algorithm == "hnsw" else model.recall
        self.n_features_in_ = model.n_features
        return self

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            check_is_fitted(self, "_model")
        # These change no result, so they may be set anew on a fitted or a loaded model.
        settings, now = self._model.settings, (thread_count(self.n_jobs), bool(self.verbose))
        if now != (settings.n_jobs, settings.verbose):
            self._model.settings = dataclasses.replace(settings, n_jobs=now[0], verbose=now[1])
        return self._model

    def _predict(
        self, X: Any, times: Any = None, groups: Any = None, device: str = "cpu"
    ) -> Int64s:
        model, X = self._fitted(), stacked(X)
        rows, swapped = in_fitted_order(self, X, model.settings.metric.name, self._longitude_first)
        if hasattr(self, "feature_names_in_") != bool(text_names(column_names(X))):
            # It warns that only one of the fit and X has names.
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        with naming_given_columns(swapped):
            return model.predict(rows, times, groups, device)

    def _save(self, path: str | os.PathLike[str], keep_rows: bool) -> None:
        model, features = self._fitted(), dict[str, Any]()
        if hasattr(self, "feature_names_in_"):  # In the order of the saved points.
            features["names"] = list(self._in_given_order(self.feature_names_in_))
        if self._longitude_first:
            features["longitude_first"] = True
        save_file(path, model, features, keep_rows)
