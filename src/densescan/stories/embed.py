"""Unit vectors for texts: the user's, or those of a sentence-embedding model."""

import hashlib
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from densescan.inputs.points import as_matrix
from densescan.runtime.arrays import Array
from densescan.runtime.progress import progress_bar
from densescan.stories.encoder import Encoder, load_encoder
from densescan.stories.model_files import DEFAULT_MODEL as DEFAULT_MODEL
from densescan.stories.pooling import normalise

_BATCH = 32
_MOST_UNKNOWN = 0.05  # Of a text's tokens.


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
    return _embed(listed, load_encoder(os.fspath(model)))


def _embed(texts: list[str], encoder: Encoder, verbose: bool = False) -> Array:
    rows_of: dict[str, list[int]] = {}
    for row, text in enumerate(texts):
        if stripped := text.strip():
            rows_of.setdefault(stripped, []).append(row)
    vectors = np.zeros((len(texts), encoder.dimensions), np.float32)
    distinct = sorted(rows_of, key=len)  # Like lengths need little padding.
    with progress_bar("Embedding" if verbose else "") as report:
        for start in range(0, len(distinct), _BATCH):
            batch = distinct[start : start + _BATCH]
            for text, vector in zip(batch, normalise(encoder.encode(batch)), strict=True):
                vectors[rows_of[text]] = vector
            report((start + _BATCH) / len(distinct))
    return vectors


def embed_whole_texts(
    texts: list[str], model: str, threads: int = 0, verbose: bool = False
) -> tuple[Array, int]:
    """Unit vectors that are close only if the texts are alike from start to end.

    A long text gets the mean of its parts. Texts of words that the model lacks would all look
    alike, so each gets a direction that only its exact copies share. Their number is returned too.
    """
    encoder = load_encoder(model, threads)
    vectors = np.zeros((len(texts), encoder.dimensions), np.float32)
    rows, pieces, n_unread = [], [], 0
    for row, text in enumerate(texts):
        own = list(encoder.pieces(text))
        n_tokens = sum(piece.n_tokens for piece in own)
        if sum(piece.n_unknown for piece in own) > _MOST_UNKNOWN * n_tokens:
            seed = int.from_bytes(hashlib.sha256(text.encode()).digest())
            vectors[row] = np.random.default_rng(seed).normal(size=encoder.dimensions)
            n_unread += 1
        else:
            rows += [row] * len(own)
            pieces += own
    embedded = _embed([piece.text for piece in pieces], encoder, verbose)
    for row, piece, vector in zip(rows, pieces, embedded, strict=True):
        vectors[row] += piece.n_tokens * vector
    return normalise(vectors), n_unread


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
