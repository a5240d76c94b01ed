"""Stories in a collection: DBSCAN finds tight seeds, and average linkage gathers them."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from densescan.algorithms.hierarchy.reachability import Reachability
from densescan.engine.dbscan.fit import fit_dbscan
from densescan.engine.eps.sweep import k_distances
from densescan.engine.parameters import DbscanParameters
from densescan.inputs.constraints import NO_CONSTRAINTS, Constraints, as_times, check_constraints
from densescan.inputs.parameters import duration, positive_integer, positive_number
from densescan.metrics.catalogue import make_metric
from densescan.runtime.arrays import Array, Int64s
from densescan.runtime.threads import ThreadPool
from densescan.search.method import Method
from densescan.stories.articles import check_articles
from densescan.stories.copies import Originals
from densescan.stories.embed import DEFAULT_MODEL, unit_vectors
from densescan.stories.linkage import link_groups
from densescan.stories.story import Story, describe

_PROBES = 1000
_NEIGHBOURS = 11
_SEED_EPS = 0.01, 0.2
# Where most articles have several others on their subject, stories are large and varied, and the
# limit is wide. Where most stand alone, only close ones tell of the same event.
_SAME_SUBJECT, _COMPANY = 0.5, 5
_SHARES_IN_COMPANY, _LIMITS = (0.4, 0.7), (0.3, 0.67)
_FEWEST_FOR_SHARE = 200


@dataclass(frozen=True)
class Stories:
    """What `find_stories` returns.

    Attributes
    ----------
    labels : ndarray of shape (n_texts,)
        Each article's story, or -1. The largest story is 0.
    stories : list of Story
        ``stories[label]`` describes that story.
    """

    labels: Int64s
    stories: list[Story]


def _scales(vectors: Array) -> tuple[float, float]:
    """The seeds' eps, and the limit of linkage."""
    nearest, company = (
        k_distances(vectors, min(k, len(vectors)), "cosine", sample=_PROBES) for k in (2, _COMPANY)
    )
    limit = np.interp(np.mean(company <= _SAME_SUBJECT), _SHARES_IN_COMPANY, _LIMITS)
    # A handful of articles cannot have company, so the share says nothing.
    least = _SAME_SUBJECT if len(vectors) < _FEWEST_FOR_SHARE else 0
    return float(np.clip(np.median(nearest), *_SEED_EPS)), max(float(limit), least)


def _periods(constraints: Constraints) -> Iterator[Int64s]:
    """Overlapping sets of articles, such that any two close in time share one."""
    order = np.argsort(constraints.values[0], kind="stable")
    times, start = constraints.values[0][order], 0
    while start < len(order):
        middle = int(times.searchsorted(times[start] + constraints.limits[0], "right"))
        yield order[start : times.searchsorted(times[middle - 1] + constraints.limits[0], "right")]
        start = middle


def _candidate_pairs(vectors: Array, constraints: Constraints) -> tuple[Int64s, Int64s]:
    metric, pairs = make_metric("cosine"), [np.empty((2, 0), np.int64)]
    with ThreadPool() as pool:
        for rows in _periods(constraints) if len(constraints.limits) else [np.arange(len(vectors))]:
            if len(rows) > 1:
                near = Reachability(
                    vectors[rows], metric, min(_NEIGHBOURS, len(rows)), Method(), pool
                )
                pairs.append(rows[np.array(near.nearest_pairs())])
    a, b = np.hstack(pairs)
    allowed = constraints.allow(a, constraints, b) if len(constraints.limits) else slice(None)
    return a[allowed], b[allowed]


def _groups(
    vectors: Array, originals: Int64s, constraints: Constraints, eps: float | None
) -> Int64s:
    """Copies take their original's vector, so they reach nothing that it does not."""
    seed_eps, limit = _scales(vectors) if eps is None else (eps, 0)
    timed = len(constraints.limits) > 0
    points, places = (vectors[originals], slice(None)) if timed else (vectors, originals)
    given = DbscanParameters(
        seed_eps, min_samples=1, metric="cosine", time_eps=constraints.limits[0] if timed else None
    )
    seeds = fit_dbscan(points, given, times=constraints.values[0] if timed else None).labels
    if eps is not None:
        return seeds[places]
    a, b = _candidate_pairs(points, constraints)
    owners = originals if timed else np.arange(len(vectors))
    _, once, units = np.unique(seeds * len(vectors) + owners, True, True)
    return link_groups(points[once], seeds[once], units[a], units[b], limit)[units][places]


def find_stories(
    texts: Iterable[str],
    *,
    embeddings: Any = None,
    times: Any = None,
    within: Any = None,
    model: str | os.PathLike[str] = DEFAULT_MODEL,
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
    eps : float, default=None
        A cosine distance at which articles join. By default the scale follows the data.
    min_cluster_size : int, default=2
        The fewest articles in a story, copies included.

    Returns
    -------
    found : Stories
        Each article's story, and a description of each story.
    """
    listed, given, rows, wordings = check_articles(texts, embeddings)
    least = positive_integer("min_cluster_size", min_cluster_size)
    if eps is not None:
        positive_number("eps", eps)
    if within is not None and times is None:
        raise ValueError("within needs times.")
    labels = np.full(len(listed), -1)
    if len(rows) == 0:
        return Stories(labels, [])
    moments, constraints = None, NO_CONSTRAINTS
    if times is not None:
        moments = as_times(times, len(listed))[0][rows]
    if within is not None:
        constraints = check_constraints(
            moments, None, duration("within", within), len(rows), "within"
        )[0]

    known, numbers = Originals(), dict[str, int]()
    originals = np.array(
        [numbers.setdefault(known.original_of(wording), len(numbers)) for wording in wordings]
    )
    vectors = unit_vectors(listed, rows[np.unique(originals, True)[1]], given, model)
    _, firsts, groups, sizes = np.unique(
        _groups(vectors, originals, constraints, eps), True, True, True
    )
    ranks = np.argsort(np.lexsort((firsts, -sizes)))
    labels[rows] = np.where(sizes >= least, ranks, -1)[groups]
    kept = [listed[row] for row in rows]
    return Stories(labels, describe(labels[rows], kept, originals, vectors, moments))
