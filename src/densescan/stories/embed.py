"""Unit vectors for texts: the user's, or those of a sentence-embedding model."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from densescan.inputs.points import as_matrix
from densescan.runtime.arrays import Array
from densescan.stories.encoder import load_encoder
from densescan.stories.model_files import DEFAULT_MODEL as DEFAULT_MODEL
from densescan.stories.pooling import normalise

_BATCH = 32


def as_texts(texts: Iterable[Any]) -> list[str]:
    """A missing text is an empty one."""
    if isinstance(texts, str | bytes) or hasattr(texts, "columns"):
        raise TypeError("texts must be a list or a column of strings, one for each article.")
    listed = texts.to_pylist() if hasattr(texts, "to_pylist") else list(texts)
    for row, text in enumerate(listed):
        missing = text is None or str(text) in ("nan", "<NA>")
        if not isinstance(text, str) and not missing:
            raise TypeError(f"texts[{row}] is {type(text).__name__}, not a string.")
    return [str(text) if isinstance(text, str) else "" for text in listed]


def embed_texts(texts: Iterable[Any], model: str | os.PathLike[str] = DEFAULT_MODEL) -> Array:
    """Turn texts into embeddings, on this machine.

    The model's own pooling, default prompt and dense layers are applied. It reads the first 256
    tokens of a text, or fewer if that is its limit.

    Parameters
    ----------
    texts : list or column of str
        The texts. None and NaN count as blank.
    model : str or path, default="Xenova/all-MiniLM-L6-v2"
        An id on the Hugging Face hub, which is downloaded at first use, or a folder. It must have
        ``tokenizer.json``, and ``onnx/model.onnx`` or ``model.onnx``.

    Returns
    -------
    ndarray of float32, of shape (n_texts, n_dimensions)
        A vector of length 1 for each text, and zeros for a blank one. Equal texts have equal
        vectors.

    Raises
    ------
    ValueError
        If a file of the model cannot be had, or the model has a part that is not supported.

    Examples
    --------
    >>> from densescan.stories import embed_texts
    >>> embed_texts(["Volcano erupts in Iceland", "A recipe for cake"]).shape  # doctest: +SKIP
    (2, 384)
    """
    listed = as_texts(texts)
    encoder = load_encoder(os.fspath(model))
    rows_of: dict[str, list[int]] = {}
    for row, text in enumerate(listed):
        if stripped := text.strip():
            rows_of.setdefault(stripped, []).append(row)
    vectors = np.zeros((len(listed), encoder.dimensions), np.float32)
    distinct = sorted(rows_of, key=len)  # Like lengths need little padding.
    for start in range(0, len(distinct), _BATCH):
        batch = distinct[start : start + _BATCH]
        for text, vector in zip(batch, normalise(encoder.encode(batch)), strict=True):
            vectors[rows_of[text]] = vector
    return vectors


def check_embeddings(embeddings: Any, texts: list[str]) -> Array:
    vectors = np.asarray(as_matrix(embeddings, least_rows=0))
    if len(vectors) != len(texts):
        raise ValueError(f"The embeddings have {len(vectors):,} rows, for {len(texts):,} texts.")
    unusable = ~np.isfinite(vectors).all(axis=1) & [bool(text.strip()) for text in texts]
    if unusable.any():
        raise ValueError(f"Row {unusable.argmax()} of the embeddings is not finite.")
    return vectors


def unit_vectors(
    texts: list[str], rows: Any, embeddings: Array | None, model: str | os.PathLike[str]
) -> Array:
    """Of some of the texts, at least one."""
    if embeddings is None:
        return embed_texts([texts[row] for row in rows], model)
    return normalise(embeddings[rows])
