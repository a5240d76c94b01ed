"""From a model file to its estimator."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from densescan import _new
from densescan.engine.dbscan.model import DbscanModel
from densescan.engine.parameters import values_of
from densescan.engine.saving import load_file, naming_damage
from densescan.engine.streams.stream import Stream
from densescan.estimators.dbscan import DBSCAN
from densescan.estimators.hdbscan import HDBSCAN
from densescan.estimators.streaming import StreamingDBSCAN

if TYPE_CHECKING:
    from densescan.stories import StoryTracker


def _tracker(path: str | os.PathLike[str], stream: object, content: object) -> Any:
    tracker: Any = _new("densescan.stories:StoryTracker")  # By its public name, as in a pickle.
    with naming_damage(path):
        return tracker._restore(stream, content)


def load(path: str | os.PathLike[str]) -> "DBSCAN | HDBSCAN | StreamingDBSCAN | StoryTracker":
    """Open a model or a stream that `save` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path
        A file from `save`, ``densescan cluster --save`` or ``densescan stream --state``, written by
        this release or by any earlier one.

    Returns
    -------
    estimator : DBSCAN, HDBSCAN, StreamingDBSCAN or StoryTracker
        The fitted estimator.

    Raises
    ------
    ValueError
        If the file is damaged, or comes from a later release with a newer format.
    """
    saved, features = load_file(path)
    estimator: Any
    if "story_tracker" in features:
        estimator = _tracker(path, saved, features["story_tracker"])
        return estimator
    swapped = features.get("longitude_first") is True
    if isinstance(saved, Stream):
        estimator = StreamingDBSCAN(**values_of(saved.parameters))._adopt(saved)
    else:
        estimator = (DBSCAN if isinstance(saved, DbscanModel) else HDBSCAN)(
            **values_of(saved.parameters)
        )
        estimator._longitude_first = swapped
        estimator._adopt(saved)
    if "names" in features:
        estimator.feature_names_in_ = np.array(features["names"], object)[:: -1 if swapped else 1]
    return estimator
