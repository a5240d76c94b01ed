"""Chooses the eps whose clusters are the most stable.

A cluster lives over a range of eps, from where it dissolves or splits to where it merges. It scores
the geometric mean of that whole range and of the part still ahead, both as logarithms, so that it
counts most when it is long-lived and not about to merge. That is weighted by the share of pairs of
rows that the cluster sets apart: neither a speck nor a cluster of nearly everything says much.
The choice lies halfway, in ratio, from the best eps to the first merge of its main clusters.
"""

import math

import numpy as np

from densescan.algorithms.hierarchy.condense import condense
from densescan.algorithms.hierarchy.dendrogram import Dendrogram
from densescan.algorithms.hierarchy.reachability import Reachability
from densescan.engine.settings import Settings
from densescan.runtime.arrays import Matrix, sample_rows
from densescan.runtime.threads import ThreadPool
from densescan.runtime.warn import warn

_LEVELS = 200
_MOST_ROWS = 200_000
_PROBE_ROWS = 2000
_FINEST_SHARE = 0.1
_MINOR_SHARE = 0.1
# Uniform and Gaussian noise score up to about this; on a line, where any gap splits, far more.
_CHANCE, _CHANCE_ON_A_LINE = 0.05, 0.25


def _most_stable(dendrogram: Dendrogram, least_size: int) -> tuple[float, float]:
    """An eps and its score, which is 0 if the data never splits."""
    size, tree = len(dendrogram.rows), condense(dendrogram, least_size)
    steps = dendrogram.gaps[(dendrogram.gaps > 0) & (dendrogram.gaps < np.inf)]
    if len(tree.parents) == 1 or len(steps) == 0:
        return 0, 0
    births, deaths = (
        tree.births[:-1, None].clip(max=2 * steps.max()),
        # Repeated rows last down to 0, which says nothing about the scale of the data.
        tree.deaths[:-1, None].clip(np.quantile(steps, _FINEST_SHARE)),
    )
    low, high = deaths.min(), births.max()
    if not low < high:
        return 0, 0
    levels = low * (high / low) ** ((np.arange(_LEVELS) + 0.5) / _LEVELS)
    cells = tree.homes * (_LEVELS + 1) + levels.searchsorted(tree.exits)
    own = np.bincount(cells, minlength=len(tree.parents) * (_LEVELS + 1)).reshape(-1, _LEVELS + 1)[
        :-1
    ]
    shares = (
        tree.sizes[:-1, None] - own.sum(axis=1, keepdims=True) + own.cumsum(axis=1)[:, :-1]
    ) / size
    lives = np.sqrt((np.log(births / deaths) * np.log(births / levels)).clip(0))
    scores = np.where((deaths <= levels) & (levels < births), shares * (1 - shares) * lives, 0)
    best = scores.sum(axis=0).argmax()
    # That level is where the winners have just formed, and their fringes are still in crumbs.
    winners = scores[:, best] >= _MINOR_SHARE * scores[:, best].max()
    return math.sqrt(levels[best] * births[winners].min()), scores[:, best].sum()


def best_eps(dendrogram: Dendrogram, min_samples: int, width: int) -> float:
    least_size = max(
        min_samples, math.isqrt(len(dendrogram.rows)) // 3
    )  # Chance clumps grow with n.
    eps, score = _most_stable(dendrogram, least_size)
    if score > (_CHANCE_ON_A_LINE if width == 1 else _CHANCE):
        return eps
    warn(
        "The data shows no structure, unless in a very small share of its rows: at no eps do large "
        "clusters last longer than those of random points. This eps makes nearly every row core."
    )
    usable = dendrogram.cores[(dendrogram.cores > 0) & (dendrogram.cores < np.inf)]
    usable = (
        usable
        if len(usable)
        else dendrogram.gaps[(dendrogram.gaps > 0) & (dendrogram.gaps < np.inf)]
    )
    return float(np.quantile(usable, 0.999)) if len(usable) else 1.0


def choose_eps(X: Matrix, settings: Settings, pool: ThreadPool) -> float:
    metric, k, size = settings.metric, min(settings.min_samples, X.shape[0]), X.shape[0]
    metric.check_symmetric(X)
    whole = size <= _MOST_ROWS or metric.is_precomputed
    rows = sample_rows(size, _MOST_ROWS)
    sample = Reachability(X if whole else X[rows], metric, k, settings.method, pool)
    dendrogram = sample.dendrogram()[0]
    eps = best_eps(dendrogram, k, X.shape[1])
    if whole:
        return eps
    # All rows are denser than the sample. Rows that are barely core in it show by how much.
    places = np.lexsort((dendrogram.rows, np.abs(dendrogram.cores - eps)))[:_PROBE_ROWS]
    places = places[np.argsort(dendrogram.rows[places])]
    denser = Reachability(X, metric, k, settings.method, pool).core_distances(
        rows[dendrogram.rows[places]]
    )
    return eps * float(denser.sum() / dendrogram.cores[places].sum()) if denser.any() else eps
