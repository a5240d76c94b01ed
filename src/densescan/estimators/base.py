"""What the estimators share."""

import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from densescan.engine.clustering import Clustering
from densescan.engine.predict import predict
from densescan.engine.saving import save_model
from densescan.inputs.devices import is_on_gpu
from densescan.runtime.arrays import Int64s


class Clusterer(ClusterMixin, BaseEstimator):
    metric: Any

    def _given(self, names: Iterable[str]) -> dict[str, Any]:
        """As `get_params`, which takes a tenth of a small fit."""
        return {name: getattr(self, name) for name in names}

    def _note_columns(self, X: Any) -> None:
        if (type(X) is np.ndarray or is_on_gpu(X)) and not hasattr(self, "feature_names_in_"):
            self.n_features_in_ = X.shape[1]
        else:
            validate_data(self, X, skip_check_array=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags


class Predictor(Clusterer):
    """One that keeps its model, to predict with and to save."""

    def _adopt(self, model: Clustering) -> Self:
        self._model = model
        self.algorithm_ = model.algorithm
        self.n_features_in_ = model.n_features
        return self

    def _fitted(self, on_host: bool = True) -> Clustering:
        if not hasattr(self, "_model"):
            check_is_fitted(self, "_model")
        return self._model.on_host() if on_host else self._model

    def _predict(
        self, X: Any, times: Any = None, groups: Any = None, device: str = "cpu"
    ) -> Int64s:
        model = self._fitted(on_host=False)
        if hasattr(self, "feature_names_in_") or not isinstance(X, np.ndarray):
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        return predict(model, X, times, groups, device)

    def _save(self, path: str | os.PathLike[str], keep_rows: bool) -> None:
        names = getattr(self, "feature_names_in_", None)
        save_model(path, self._fitted(), {} if names is None else {"names": list(names)}, keep_rows)
