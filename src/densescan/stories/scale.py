"""The distances at which articles count as copies, and as one story."""

import functools
import math
import os
from typing import NamedTuple

import numpy as np

from densescan.inputs.parameters import positive_number
from densescan.runtime.arrays import Array
from densescan.stories.embed import DEFAULT_MODEL, embed_texts

# Models differ in how far apart they put unrelated texts, so the threshold is a share of that.
_SHARE_OF_UNRELATED = 2 / 3
_UNRELATED_IN_DEFAULT_MODEL = 1.035
# A high quantile still falls on an unrelated pair when one story has most of the articles.
_UNRELATED_QUANTILE = 0.9
_PROBES = 512
# A handful of texts may all tell of one event, so they lean on the distance of orthogonal vectors.
# Its weight halves with every so many pairs, and is gone by ten texts.
_HALVING_PAIRS = 3
_CLOSE_SHARE = 1 / 4
_UNRELATED_HEADLINES = (
    "Drought cuts the wheat harvest by a third",
    "Striker signs four-year deal with league champions",
    "Astronomers spot water on a distant planet",
    "Bank fined over hidden mortgage fees",
    "Singer cancels world tour after throat surgery",
    "Parliament votes to raise the retirement age",
    "Ferry runs aground in thick fog",
    "New phone goes on sale with a folding screen",
    "Measles cases climb among schoolchildren",
    "Stolen painting found in an attic",
    "Airline pilots to strike over pay",
    "Ceasefire talks resume after border clashes",
    "Wolves return to a national park",
    "Hackers leak millions of passwords",
    "Jury convicts former mayor of bribery",
    "Fantasy sequel tops the weekend box office",
    "Carmaker recalls vans with faulty brakes",
    "Oil prices slide as demand weakens",
    "Teenager wins her first chess title",
    "Archaeologists unearth a Bronze Age tomb",
)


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
    doubt = math.pow(0.5, len(distances) / _HALVING_PAIRS)
    return doubt + (1 - doubt) * float(np.quantile(distances, _UNRELATED_QUANTILE))


@functools.lru_cache(1)
def _unrelated_in_model(model: str) -> float:
    """From fixed texts, so that the user's collection has no say in it."""
    if model == DEFAULT_MODEL:
        return _UNRELATED_IN_DEFAULT_MODEL
    return _unrelated_distance(embed_texts(_UNRELATED_HEADLINES, model))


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
        unrelated = _unrelated_in_model(os.fspath(model)) if model else _unrelated_distance(vectors)
        threshold = _SHARE_OF_UNRELATED * unrelated
    return Scale(_CLOSE_SHARE * threshold, float(threshold))
