"""Scores against known labels."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from densescan.inputs.containers import check_not_lazy, not_an_array
from densescan.inputs.devices import to_host
from densescan.inputs.group_keys import number_objects
from densescan.inputs.parameters import one_of
from densescan.runtime.arrays import Array, Int64s

_NOISE_RULES = {
    "singletons": "each noise row is a cluster of its own",
    "cluster": "all noise is one cluster",
    "drop": "noise rows are left out",
}


def _as_array(name: str, given: Any) -> Array:
    """A table of one column counts as that column."""
    check_not_lazy(name, given)
    values = np.asarray(to_host(given))
    if values.ndim == 0:
        raise not_an_array(name, given)
    return values[:, 0] if values.shape[1:] == (1,) else values


def as_labels(labels: ArrayLike, n_rows: int | None = None) -> Int64s:
    values = _as_array("labels", labels)
    if values.ndim != 1 or values.dtype.kind not in "iu" or n_rows not in (None, len(values)):
        raise ValueError(
            f"labels must be whole numbers, one for each row, not {values.dtype}{values.shape}."
        )
    return values.astype(np.int64)


def _with_noise_counted(truth: ArrayLike, labels: ArrayLike, noise: str) -> tuple[Int64s, Int64s]:
    one_of("noise", noise, _NOISE_RULES)
    classes = _as_array("truth", truth)
    found = as_labels(labels, len(classes))
    if classes.dtype == object or classes.ndim > 1:
        keys, known = number_objects(classes if classes.ndim == 1 else map(tuple, classes))
        noisy = [key is None or (isinstance(key, int | float) and key < 0) for key in keys]
        known[np.array(noisy, bool)[known]] = -1
    else:
        known = np.unique(classes, return_inverse=True)[1]
        if classes.dtype.kind in "if":
            known[~(classes >= 0)] = -1
    if noise == "drop":
        known, found = known[found >= 0], found[found >= 0]
    alone = -1 - np.arange(len(found)) if noise == "singletons" else -1
    return np.where(known < 0, alone, known), np.where(found < 0, alone, found)


def b_cubed(truth: ArrayLike, labels: ArrayLike, *, noise: str = "singletons") -> dict[str, float]:
    """Compare each row's cluster with its known class, and average over the rows.

    Parameters
    ----------
    truth : array-like of shape (n_samples,)
        Each row's known class. A negative or missing class is noise.
    labels : array-like of shape (n_samples,)
        Each row's cluster. A negative label is noise.
    noise : {"singletons", "cluster", "drop"}, default="singletons"
        Whether each noise row counts as a cluster of its own, all noise counts as one cluster, or
        the rows that `labels` calls noise are left out.

    Returns
    -------
    scores : dict of float
        The ``precision``, ``recall`` and ``f1``, each from 0 to 1.

    References
    ----------
    Bagga and Baldwin, "Entity-based cross-document coreferencing using the vector space model",
    COLING-ACL, 1998.

    Examples
    --------
    >>> from densescan.scores import b_cubed
    >>> b_cubed(["a", "a", "b", "b"], [0, 0, 0, 0])["precision"]
    0.5
    """
    known, found = (
        np.unique(side, return_inverse=True)[1]
        for side in _with_noise_counted(truth, labels, noise)
    )
    if len(found) == 0:
        return dict.fromkeys(("precision", "recall", "f1"), float("nan"))
    _, pairs, counts = np.unique(
        known * len(found) + found, return_inverse=True, return_counts=True
    )
    precision, recall = (
        float(np.mean(counts[pairs] / np.bincount(side)[side])) for side in (found, known)
    )
    return {
        "precision": precision,
        "recall": recall,
        "f1": 2 * precision * recall / (precision + recall),
    }


def agreement(truth: ArrayLike, labels: ArrayLike, *, noise: str = "singletons") -> dict[str, Any]:
    """Score clusters against known classes.

    Parameters
    ----------
    truth : array-like of shape (n_samples,)
        Each row's known class. A negative or missing class is noise.
    labels : array-like of shape (n_samples,)
        Each row's cluster. A negative label is noise.
    noise : {"singletons", "cluster", "drop"}, default="singletons"
        Whether each noise row counts as a cluster of its own, all noise counts as one cluster, or
        the rows that `labels` calls noise are left out.

    Returns
    -------
    scores : dict
        ``ari`` is the adjusted Rand index, and ``nmi`` the normalised mutual information.
        ``b_cubed_precision``, ``b_cubed_recall`` and ``b_cubed_f1`` come from `b_cubed`, and
        ``noise_in_agreement`` says in words how noise was counted.
    """
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    pair = _with_noise_counted(truth, labels, noise)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        scores = {"ari": adjusted_rand_score(*pair), "nmi": normalized_mutual_info_score(*pair)}
    scores |= {
        f"b_cubed_{name}": value for name, value in b_cubed(truth, labels, noise=noise).items()
    }
    return scores | {"noise_in_agreement": _NOISE_RULES[noise]}
