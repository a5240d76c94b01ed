"""A sentence-embedding model on ONNX Runtime."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from densescan.runtime.arrays import Array
from densescan.stories.model_files import library, model_file, model_settings
from densescan.stories.pooling import Pooling

_NETWORKS = ("onnx/model.onnx", "model.onnx")
_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
_POOLED_OUTPUT = "sentence_embedding"
_MOST_TOKENS = 256
_LONGEST_PIECE = 10_000  # Letters. A longer text is halved without counting its tokens.


class Piece(NamedTuple):
    text: str
    n_tokens: int
    n_unknown: int


def _tokenizer(path: Path, most_tokens: int) -> Any:
    """One that cuts long texts and pads none."""
    tokenizers = library("tokenizers")
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    if not hasattr(tokenizer, "compile"):  # Before version 1.0, which transformers does not admit.
        tokenizer.enable_truncation(most_tokens)
        tokenizer.no_padding()
        return tokenizer
    tokenizer.truncation = tokenizers.Truncation(most_tokens)
    tokenizer.padding = None
    return tokenizer.compile()


def _session(model: str, threads: int) -> Any:
    network = model_file(model, *_NETWORKS)
    if network is None:
        raise ValueError(
            f"it has no ONNX network ({' or '.join(_NETWORKS)}). Name an ONNX export of it, "
            "or embed the texts with another library and pass the embeddings."
        )
    # A large network keeps its weights in a second file, which must lie beside it.
    if network.stat().st_size < 10_000_000:
        name = _NETWORKS[0] if network.parent.name == "onnx" else _NETWORKS[1]
        model_file(model, f"{name}_data", f"{name}.data")
    runtime = library("onnxruntime")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    return runtime.InferenceSession(network, options, providers=["CPUExecutionProvider"])


class Encoder:
    def __init__(self, model: str, threads: int) -> None:
        self._session = _session(model, threads)
        words = model_file(model, "tokenizer.json")
        if words is None:
            raise ValueError("it lacks tokenizer.json.")
        reading = model_settings(model, "sentence_bert_config.json")
        limit = reading.get("max_seq_length")
        limit = limit or model_settings(model, "tokenizer_config.json").get("model_max_length")
        self._most_tokens = int(min(limit or _MOST_TOKENS, _MOST_TOKENS))
        self._tokenizer = _tokenizer(words, self._most_tokens)
        self._words = words
        self._lower_case = reading.get("do_lower_case", False)
        self._pooling = Pooling(model)

        settings = model_settings(model, "config_sentence_transformers.json")
        self._most_dimensions = settings.get("truncate_dim")
        prompts, name = settings.get("prompts") or {}, settings.get("default_prompt_name")
        if name and name not in prompts:
            raise ValueError(f"its default prompt, {name!r}, is not among its prompts.")
        self._prompt = prompts.get(name) or ""
        self._skipped = 0
        if self._prompt and not self._pooling.includes_prompt:
            self._skipped = self._prompt_length()

        self._inputs = [each.name for each in self._session.get_inputs()]
        for name in self._inputs:
            if name not in _INPUTS:
                raise ValueError(f"its network takes the input {name}, which is not supported.")
        self._output = self._choose_output()
        # A trial also finds the parts that do not fit together.
        self.dimensions = self.encode(["a"]).shape[1]

    def _prompt_length(self) -> int:
        """In tokens, with those that open every text and without one that closes it."""
        (prompt,) = self._tokens([""])
        added = self._tokenizer.encode("").ids
        return len(prompt.ids) - (prompt.ids[-1] in added)

    def _choose_output(self) -> str:
        outputs = self._session.get_outputs()
        has_tokens = len(outputs[0].shape) != 2
        if self._skipped and not has_tokens:
            raise ValueError("its network pools the prompt too, which its pooling must leave out.")
        # An export of the whole model has applied the pooling and the dense layers already.
        if not self._skipped and any(each.name == _POOLED_OUTPUT for each in outputs):
            return _POOLED_OUTPUT
        if self._pooling.has_dense_layers and not has_tokens:
            raise ValueError(
                f"its network's output, {outputs[0].name}, is pooled, "
                "but may come before or after its dense layers."
            )
        return outputs[0].name

    def _tokens(self, texts: list[str]) -> list[Any]:
        texts = [self._prompt + text for text in texts]
        return self._tokenizer.encode_batch(
            [text.lower() for text in texts] if self._lower_case else texts
        )

    @functools.cached_property
    def _unknown_token(self) -> int | None:
        model = json.loads(self._words.read_bytes())["model"]
        if isinstance(model["vocab"], dict):
            return model["vocab"].get(model.get("unk_token"))
        return model.get("unk_id")

    def pieces(self, text: str) -> Iterator[Piece]:
        """The text, halved between words until the model reads each part to its end."""
        if len(text) < _LONGEST_PIECE:
            ids = self._tokens([text])[0].ids
            if len(ids) < self._most_tokens or len(text) < 2:
                yield Piece(text, len(ids), ids.count(self._unknown_token))
                return
        middle = len(text) // 2
        cut = text.rfind(" ", middle // 2, middle) + 1 or middle
        yield from self.pieces(text[:cut])
        yield from self.pieces(text[cut:])

    def encode(self, texts: list[str]) -> Array:
        tokens = self._tokens(texts)
        lengths = [max(len(text.ids), 1) for text in tokens]
        given = {name: np.zeros((len(texts), max(lengths)), np.int64) for name in _INPUTS}
        given["position_ids"][:] = np.arange(max(lengths))
        for row, text in enumerate(tokens):
            given["input_ids"][row, : len(text.ids)] = text.ids
            given["token_type_ids"][row, : len(text.ids)] = text.type_ids
            given["attention_mask"][row, : lengths[row]] = 1
        (states,) = self._session.run([self._output], {name: given[name] for name in self._inputs})
        vectors = states if states.ndim == 2 else self._pooling(states, lengths, self._skipped)
        return vectors[:, : self._most_dimensions].astype(np.float32, copy=False)


@functools.lru_cache(1)
def load_encoder(model: str, threads: int = 0) -> Encoder:
    """With 0 threads, it uses every core."""
    try:
        return Encoder(model, threads)
    except ImportError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower class.
        raise ValueError(f"Cannot load the model {model}: {error}") from None
