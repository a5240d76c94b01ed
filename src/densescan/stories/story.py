"""What is told of each story."""

from typing import Any, NamedTuple

import numpy as np

from densescan.runtime.arrays import Array, Int64s


class Story(NamedTuple):
    """A description of one story.

    Attributes
    ----------
    id : int
        The story's label.
    articles, distinct_texts : int
        The number of its articles, with and without their copies.
    first, last : number, numpy.datetime64 or None
        The times of its first and last article. Times with a zone come as UTC.
    headline : str
        The text that is nearest to the story's centre.
    """

    id: int
    articles: int
    distinct_texts: int
    first: Any
    last: Any
    headline: str


def describe(
    labels: Int64s, texts: list[str], originals: Int64s, vectors: Array, times: Array | None
) -> list[Story]:
    """`originals` gives each article's row of `vectors`."""
    order = np.argsort(labels, kind="stable")
    ids, starts = np.unique(labels[order], return_index=True)
    stories = []
    for story, rows in zip(ids.tolist(), np.split(order, starts[1:]), strict=False):
        if story >= 0:
            distinct, firsts = np.unique(originals[rows], return_index=True)
            central = rows[firsts[(vectors[distinct] @ vectors[distinct].sum(axis=0)).argmax()]]
            first, last = (None, None) if times is None else (times[rows].min(), times[rows].max())
            stories.append(Story(story, len(rows), len(distinct), first, last, texts[central]))
    return stories
