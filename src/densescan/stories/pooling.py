"""From token vectors to a text's vector, by the modules that sentence-transformers saves."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from densescan.runtime.arrays import Array
from densescan.stories.model_files import library, model_file, model_settings

Layer = Callable[[Array], Array]

# Each takes the vectors of one text's tokens, and their positions counted from 1.
_POOLINGS: dict[str, Callable[[Array, Array], Array]] = {
    "cls": lambda tokens, _: tokens[0],
    "max": lambda tokens, _: tokens.max(axis=0),
    "mean": lambda tokens, _: tokens.mean(axis=0),
    "mean_sqrt_len_tokens": lambda tokens, _: tokens.sum(axis=0) / len(tokens) ** 0.5,
    "weightedmean": lambda tokens, positions: np.average(tokens, axis=0, weights=positions),
    "lasttoken": lambda tokens, _: tokens[-1],
}
# Before sentence-transformers 5.4, each mode had a flag. Several modes are joined in this order.
_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_ACTIVATIONS: dict[str, Layer] = {
    "Identity": lambda values: values,
    "Tanh": np.tanh,
    "ReLU": lambda values: np.maximum(values, 0),
    "GELU": lambda values: values * special.ndtr(values),
    "Sigmoid": special.expit,
    "SiLU": lambda values: values * special.expit(values),
}


def normalise(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return (vectors / np.where(lengths > 0, lengths, 1)).astype(np.float32, copy=False)


def _modes(model: str, settings: dict[str, Any]) -> list[str]:
    if not settings:  # As sentence-transformers does for a model that names no pooling.
        network = model_settings(model, "config.json")
        causal = any(name.endswith("ForCausalLM") for name in network.get("architectures") or [])
        return ["lasttoken" if causal and network.get("is_causal", True) else "mean"]
    flagged = [
        _FLAGS.get(flag, flag)
        for flag in dict.fromkeys([*_FLAGS, *settings])
        if flag.startswith("pooling_mode_") and settings.get(flag)
    ]
    named = settings.get("pooling_mode") or flagged or "mean"
    modes = [named] if isinstance(named, str) else list(named)
    for mode in modes:
        if mode not in _POOLINGS:
            raise ValueError(f"its pooling, {mode!r}, is none of {', '.join(_POOLINGS)}.")
    return modes


def _dense_layer(model: str, folder: str) -> Layer:
    settings = model_settings(model, f"{folder}/config.json", required=True)
    activation = settings.get("activation_function", "torch.nn.Tanh")
    activate = _ACTIVATIONS.get(activation.rpartition(".")[2])
    if activate is None or not activation.startswith("torch."):
        raise ValueError(f"the activation of {folder}, {activation}, is not supported.")
    for end in ("module_input_name", "module_output_name"):
        if settings.get(end) not in (None, "sentence_embedding"):
            raise ValueError(f"{folder} works on {settings[end]}, which is not supported.")
    path = model_file(model, f"{folder}/model.safetensors")
    if path is None:
        raise ValueError(f"it lacks {folder}/model.safetensors, the weights of a dense layer.")
    weights = library("safetensors.numpy").load_file(path)

    def layer(vectors: Array) -> Array:
        result = activate(vectors @ weights["linear.weight"].T + weights.get("linear.bias", 0))
        if "residual.weight" in weights:
            return result + vectors @ weights["residual.weight"].T
        return result + vectors if settings.get("use_residual") else result

    return layer


class Pooling:
    """A model's pooling, and the layers that follow it."""

    def __init__(self, model: str) -> None:
        modules = [
            (module["type"].rpartition(".")[2], module["path"])
            for module in model_settings(model, "modules.json")
        ]
        folder = next((folder for kind, folder in modules if kind == "Pooling"), None)
        settings = model_settings(
            model, f"{folder or '1_Pooling'}/config.json", required=folder is not None
        )
        self._modes = _modes(model, settings)
        self.includes_prompt = bool(settings.get("include_prompt", True))
        self._layers: list[Layer] = []
        for kind, folder in modules:
            if kind == "Dense":
                self._layers.append(_dense_layer(model, folder))
            elif kind == "Normalize":
                self._layers.append(normalise)
            elif kind not in ("Transformer", "Pooling"):
                raise ValueError(f"its module {kind} is not supported.")
        self.has_dense_layers = any(kind == "Dense" for kind, _ in modules)

    def __call__(self, states: Array, lengths: list[int], skipped: int) -> Array:
        """Pools each text's tokens, without the first `skipped` and the padding."""
        pooled = []
        for tokens, length in zip(states.astype(np.float32, copy=False), lengths, strict=True):
            start = min(skipped, length - 1)
            positions = np.arange(start, length) + 1
            parts = [_POOLINGS[mode](tokens[start:length], positions) for mode in self._modes]
            pooled.append(np.concatenate(parts))
        vectors = np.array(pooled)
        for layer in self._layers:
            vectors = layer(vectors)
        return vectors
