"""Unit vectors for texts: the user's, or those of a sentence-embedding model."""

import functools
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from densescan.inputs.points import as_matrix
from densescan.runtime.arrays import Array
from densescan.runtime.extras import import_extra

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_NETWORKS = ("onnx/model.onnx", "model.onnx")
_POOLING = "1_Pooling/config.json"
_MOST_TOKENS = 256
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


def _library(name: str) -> Any:
    return import_extra(name, "stories", "Embedding texts")


def _model_file(model: str, *names: str) -> Path | None:
    """The first of these that the folder or the hub's repository has."""
    if Path(model).is_dir():
        return next((path for name in names if (path := Path(model, name)).is_file()), None)
    hub = _library("huggingface_hub")
    cached = [hub.try_to_load_from_cache(model, name) for name in names]
    for name, path in zip(names, cached, strict=True):
        if isinstance(path, str):
            return Path(path)
        if path is None:  # Anything else records that the repository lacks the file.
            try:
                return Path(hub.hf_hub_download(model, name))
            except hub.errors.EntryNotFoundError:
                continue
    return None


class _Encoder:
    def __init__(self, model: str) -> None:
        network, words = _model_file(model, *_NETWORKS), _model_file(model, "tokenizer.json")
        pooling = network and _model_file(model, _POOLING)
        if not network or not words:
            raise ValueError(f"it cannot be reached, or lacks tokenizer.json or {_NETWORKS[0]}.")
        self._by_first = pooling and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token")
        tokenizers = _library("tokenizers")
        tokenizer = tokenizers.Tokenizer.from_file(str(words))
        tokenizer.truncation = tokenizers.Truncation(_MOST_TOKENS)
        tokenizer.padding = tokenizers.Padding()
        self._tokenizer = tokenizer.compile()
        runtime = _library("onnxruntime")
        runtime.disable_telemetry_events()
        self._session = runtime.InferenceSession(network, providers=["CPUExecutionProvider"])

    def encode(self, texts: list[str]) -> Array:
        tokens = self._tokenizer.encode_batch(texts)
        fields = {
            "input_ids": "ids",
            "attention_mask": "attention_mask",
            "token_type_ids": "type_ids",
        }
        given = {
            name: np.array([getattr(text, field) for text in tokens], np.int64)
            for name, field in fields.items()
        }
        wanted = {each.name: given[each.name] for each in self._session.get_inputs()}
        states = self._session.run(None, wanted)[0]
        if states.ndim == 2:
            return states
        return (
            states[:, 0] if self._by_first else (states * given["attention_mask"][..., None]).sum(1)
        )


@functools.lru_cache(1)
def _encoder(model: str) -> _Encoder:
    try:
        return _Encoder(model)
    except ImportError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower class.
        raise ValueError(f"Cannot load the model {model}: {error}") from None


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
        encoder, order = _encoder(os.fspath(model)), np.argsort([len(texts[row]) for row in rows])
        ordered = [texts[rows[at]] for at in order]  # Like lengths need little padding.
        batches = (ordered[at : at + _BATCH] for at in range(0, len(ordered), _BATCH))
        vectors = np.vstack([encoder.encode(batch) for batch in batches])[np.argsort(order)]
    else:
        vectors = embeddings[rows]
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return (vectors / np.where(lengths > 0, lengths, 1)).astype(np.float32, copy=False)
