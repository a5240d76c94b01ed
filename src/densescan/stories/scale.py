"""The distances at which articles count as copies, and as one story."""

import os
from typing import NamedTuple

import numpy as np

from densescan.inputs.parameters import positive_number
from densescan.runtime.arrays import Array
from densescan.stories.embed import DEFAULT_MODEL

# Models differ in how far apart they put unrelated texts, so the threshold is a share of that.
_SHARE_OF_UNRELATED = 2 / 3
_UNRELATED_IN_DEFAULT_MODEL = 1.035
# A high quantile still falls on an unrelated pair when one story has most of the articles.
_UNRELATED_QUANTILE = 0.9
_PROBES = 512
# A few texts may all tell of one event, so this many orthogonal pairs are averaged in.
_ASSUMED_PAIRS = 3
_CLOSE_SHARE = 1 / 4


class Scale(NamedTuple):
    close: float  # Articles this near always join, and are copies if their words agree too.
    threshold: float | None  # The limit of average linkage, or None for no linkage.


def check_distances(eps: float | None, threshold: float | None) -> None:
    if eps is not None and threshold is not None:
        raise ValueError(
            "Give eps or threshold, not both. eps joins any two articles within it, and "
            "threshold limits the mean distance between groups that merge."
        )
    for name, value in (("eps", eps), ("threshold", threshold)):
        if value is not None:
            positive_number(name, value)


def _unrelated_distance(vectors: Array) -> float:
    rows = np.linspace(0, len(vectors) - 1, min(len(vectors), _PROBES)).astype(int)
    probes = np.array(list({vector.tobytes(): vector for vector in vectors[rows]}.values()))
    distances = 1 - (probes @ probes.T)[np.triu_indices(len(probes), 1)]
    if len(distances) == 0:
        return 1
    seen = len(distances) * float(np.quantile(distances, _UNRELATED_QUANTILE))
    return (seen + _ASSUMED_PAIRS) / (len(distances) + _ASSUMED_PAIRS)


def scale_of(
    vectors: Array,
    model: str | os.PathLike[str] | None,
    eps: float | None,
    threshold: float | None,
) -> Scale:
    """`model` made the unit `vectors`, or is None if the user gave them."""
    if eps is not None:
        return Scale(eps, None)
    if threshold is None:
        known = model == DEFAULT_MODEL
        unrelated = _UNRELATED_IN_DEFAULT_MODEL if known else _unrelated_distance(vectors)
        threshold = _SHARE_OF_UNRELATED * unrelated
    return Scale(_CLOSE_SHARE * threshold, float(threshold))
