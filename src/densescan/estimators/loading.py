"""From a model file to its estimator."""

import os

import numpy as np

from densescan.engine.saving import load_model
from densescan.estimators.dbscan import DBSCAN
from densescan.estimators.hdbscan import HDBSCAN


def load(path: str | os.PathLike[str]) -> DBSCAN | HDBSCAN:
    """Open a model that `save` wrote. No code in the file is ever run."""
    model, features = load_model(path)
    estimator = (
        HDBSCAN(**model.hierarchy.parameters) if model.hierarchy else DBSCAN(**model.settings.given)
    )
    if "names" in features:
        estimator.feature_names_in_ = np.array(features["names"], object)
    return estimator._adopt(model)
