"""Stories in a collection."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from densescan.inputs.constraints import NO_CONSTRAINTS, as_times, check_constraints
from densescan.inputs.parameters import duration, positive_integer
from densescan.runtime.arrays import Int64s
from densescan.stories.articles import check_articles
from densescan.stories.copies import Originals
from densescan.stories.embed import DEFAULT_MODEL
from densescan.stories.grouping import group_articles
from densescan.stories.scale import check_distances, scale_of
from densescan.stories.story import Story, describe


@dataclass(frozen=True)
class Stories:
    """What `find_stories` returns.

    Attributes
    ----------
    labels : ndarray of shape (n_texts,)
        Each article's story, or -1. The largest story is 0.
    stories : list of Story
        ``stories[label]`` describes that story.
    threshold : float or None
        The threshold that was used. It is None with `eps`, or if there was no text to set it by.
    """

    labels: Int64s
    stories: list[Story]
    threshold: float | None = None


def find_stories(
    texts: Iterable[str],
    *,
    embeddings: Any = None,
    times: Any = None,
    within: Any = None,
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    threshold: float | None = None,
    eps: float | None = None,
    min_cluster_size: int = 2,
) -> Stories:
    """Group articles by the event that they tell of.

    Parameters
    ----------
    texts : iterable of str
        A headline or a lead for each article. Blank ones are in no story.
    embeddings : array-like of shape (n_texts, n_features), default=None
        A vector for each text. Without them, `model` embeds the texts.
    times : array-like of shape (n_texts,), default=None
        Each article's time, as a number or a datetime.
    within : float, str or timedelta, default=None
        The longest gap between neighbouring articles, such as ``"3d"``. It needs `times`.
    model : str or path, default="Xenova/all-MiniLM-L6-v2"
        The embedding model, as an id on the Hugging Face hub or a folder.
    threshold : float, default=None
        The largest mean cosine distance at which two groups of articles merge. By default it is
        two thirds of the distance between unrelated texts, which gives 0.69 for the default model.
    eps : float, default=None
        Instead of merging groups, join any two articles within this cosine distance.
    min_cluster_size : int, default=2
        The fewest articles in a story, copies included.

    Returns
    -------
    found : Stories
        Each article's story, and a description of each story.
    """
    articles = check_articles(texts, embeddings)
    listed, given, rows, wordings = articles
    least = positive_integer("min_cluster_size", min_cluster_size)
    check_distances(eps, threshold)
    if within is not None and times is None:
        raise ValueError("within needs times.")
    labels = np.full(len(listed), -1)
    if len(rows) == 0:
        return Stories(labels, [], threshold)
    moments, constraints = None, NO_CONSTRAINTS
    if times is not None:
        moments = as_times(times, len(listed))[0][rows]
    if within is not None:
        constraints = check_constraints(
            moments, None, duration("within", within), len(rows), "within"
        )[0]

    vectors, known = articles.vectors(model), Originals()
    scale = scale_of(vectors, model if given is None else None, eps, threshold)
    sources = [
        known.original_of(at, wordings[at], row, scale.close) for at, row in enumerate(vectors)
    ]
    distinct, originals = np.unique(sources, return_inverse=True)
    vectors = vectors[distinct]
    _, firsts, groups, sizes = np.unique(
        group_articles(vectors, originals, scale, constraints), True, True, True
    )
    ranks = np.argsort(np.lexsort((firsts, -sizes)))
    labels[rows] = np.where(sizes >= least, ranks, -1)[groups]
    kept = [listed[row] for row in rows]
    return Stories(
        labels, describe(labels[rows], kept, originals, vectors, moments), scale.threshold
    )
