"""Carries story ids from one grouping of the live articles to the next."""

from typing import NamedTuple

import numpy as np

from densescan.algorithms.streaming.lineage import Event, Overlaps, match_clusters
from densescan.runtime.arrays import Int64s


class Lasting(NamedTuple):
    labels: Int64s  # Of the live articles.
    next_id: int
    events: list[Event]


def labels_of(wanted: Int64s, ids: Int64s, labels: Int64s) -> Int64s:
    """The labels of some articles, given those of the ascending `ids`. Any other gets -1."""
    found, known = np.full(len(wanted), -1), np.isin(wanted, ids)
    found[known] = labels[ids.searchsorted(wanted[known])]
    return found


def carry_ids(last: Lasting, earlier: Int64s, groups: Int64s) -> Lasting:
    """`earlier` and `groups` give each live article's last story and its new group."""
    rows = np.flatnonzero(np.bincount(groups)[groups] > 1)
    pairs, firsts, sizes = np.unique(
        [earlier[rows], groups[rows]], axis=1, return_index=True, return_counts=True
    )
    overlaps = Overlaps(pairs[0], pairs[1], sizes, firsts)
    stories = np.unique(last.labels[last.labels >= 0])
    matched = match_clusters(overlaps, stories, last.next_id, firsts.item)
    labels = labels_of(groups, matched.components, matched.ids)
    return Lasting(labels, matched.next_id, list(matched.events()))
