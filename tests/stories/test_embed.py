import json
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import onnxruntime
import pytest
from huggingface_hub import errors

from densescan.stories import embed_texts
from densescan.stories.embed import DEFAULT_MODEL, embed_whole_texts
from densescan.stories.encoder import load_encoder

WORDS = ["[UNK]", "[CLS]", "[SEP]", "a", "b", "c", "query"]
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 4)).astype(np.float32)
TEXTS = ["a b c c b", "b"]
TOKENS = [TABLE[[1, 3, 4, 5, 5, 4, 2]], TABLE[[1, 4, 2]]]
POOLING = "1_Pooling/config.json"
PROMPTS = {"prompts": {"query": "query ", "other": "c "}, "default_prompt_name": "query"}
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": {"type": "Whitespace"},
    "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
    "model": {
        "type": "WordPiece",
        "vocab": {word: at for at, word in enumerate(WORDS)},
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    },
}


class Network:
    """Gives each token its row of TABLE."""

    inputs = ("input_ids", "attention_mask")
    outputs = (("last_hidden_state", 3),)

    def __init__(self, path, options, providers):
        pass

    def get_inputs(self):
        return [SimpleNamespace(name=name) for name in self.inputs]

    def get_outputs(self):
        return [SimpleNamespace(name=name, shape=[None] * axes) for name, axes in self.outputs]

    def run(self, names, given):
        states = TABLE[given["input_ids"]]
        return [states if dict(self.outputs)[name] == 3 else -states[:, 1] for name in names]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setattr(onnxruntime, "InferenceSession", Network)

    def save(files):
        for name, content in {"model.onnx": "", "tokenizer.json": TOKENIZER, **files}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(json.dumps(content))
        return tmp_path

    yield save
    load_encoder.cache_clear()


def modules(*kinds):
    return [
        {"path": f"{at}_{kind}" if at else "", "type": f"sentence_transformers.models.{kind}"}
        for at, kind in enumerate(["Transformer", *kinds])
    ]


def assert_directions(vectors, expected):
    expected = np.array(expected)
    assert vectors.dtype == np.float32
    unit = expected / np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(vectors, unit, atol=1e-6)


@pytest.mark.parametrize("old_format", [False, True])
@pytest.mark.parametrize(
    ("mode", "flag", "pool"),
    [
        ("cls", "cls_token", lambda tokens: tokens[0]),
        ("max", "max_tokens", lambda tokens: tokens.max(0)),
        ("mean", "mean_tokens", lambda tokens: tokens.sum(0)),
        ("mean_sqrt_len_tokens", "mean_sqrt_len_tokens", lambda tokens: tokens.sum(0)),
        ("weightedmean", "weightedmean_tokens", lambda x: np.arange(1, len(x) + 1) @ x),
        ("lasttoken", "lasttoken", lambda tokens: tokens[-1]),
    ],
)
def test_the_models_own_pooling_is_used(model, old_format, mode, flag, pool):
    settings = {f"pooling_mode_{flag}": True} if old_format else {"pooling_mode": mode}
    assert_directions(embed_texts(TEXTS, model({POOLING: settings})), [pool(x) for x in TOKENS])


def test_several_poolings_are_joined(model):
    vectors = embed_texts(TEXTS, model({POOLING: {"pooling_mode": ["mean", "cls"]}}))
    assert_directions(vectors, [[*x.mean(0), *x[0]] for x in TOKENS])


def test_a_causal_model_without_pooling_takes_the_last_token(model):
    folder = model({"config.json": {"architectures": ["Qwen3ForCausalLM"]}})
    assert_directions(embed_texts(TEXTS, folder), [x[-1] for x in TOKENS])


@pytest.mark.parametrize("included", [True, False])
def test_the_default_prompt_comes_first(model, included):
    pooling = {"pooling_mode": "mean", "include_prompt": included}
    folder = model({POOLING: pooling, "config_sentence_transformers.json": PROMPTS})
    expected = [x.sum(0) + TABLE[6] if included else x[1:].sum(0) for x in TOKENS]
    assert_directions(embed_texts(TEXTS, folder), expected)


def test_the_models_limit_and_case_are_kept(model):
    folder = model({"sentence_bert_config.json": {"max_seq_length": 4, "do_lower_case": True}})
    assert_directions(embed_texts(["A B C"], folder), [TABLE[[1, 3, 4, 2]].sum(0)])


def test_dense_layers_follow_the_pooling(model):
    safetensors = pytest.importorskip("safetensors.numpy")
    folder = model(
        {
            "modules.json": modules("Pooling", "Dense", "Normalize"),
            POOLING: {"pooling_mode": "mean"},
            "2_Dense/config.json": {"activation_function": "torch.nn.modules.activation.Tanh"},
        }
    )
    weight, bias = TABLE[:3], TABLE[3, :3]
    weights = {"linear.weight": weight, "linear.bias": bias}
    safetensors.save_file(weights, folder / "2_Dense/model.safetensors")
    expected = [np.tanh(weight @ x.mean(0) + bias) for x in TOKENS]
    assert_directions(embed_texts(TEXTS, folder), expected)


def test_a_network_that_pools_is_believed(model, monkeypatch):
    monkeypatch.setattr(Network, "outputs", (("token_embeddings", 3), ("sentence_embedding", 2)))
    assert_directions(embed_texts(TEXTS, model({})), [-x[1] for x in TOKENS])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({POOLING: {"pooling_mode": "attention"}}, "pooling, 'attention'"),
        ({POOLING: {"pooling_mode_median": True}}, "pooling_mode_median"),
        ({"modules.json": modules("Pooling")}, f"lacks {POOLING}"),
        ({"modules.json": modules("LSTM")}, "module LSTM"),
        ({"modules.json": modules("Dense"), "1_Dense/config.json": {}}, "model.safetensors"),
        ({"config_sentence_transformers.json": {"default_prompt_name": "x"}}, "prompt, 'x'"),
    ],
)
def test_what_cannot_be_applied_is_named(model, files, cause):
    with pytest.raises(ValueError, match=f"Cannot load the model .*{cause}"):
        embed_texts(TEXTS, model(files))


def test_a_model_without_a_network_says_so(tmp_path):
    with pytest.raises(ValueError, match="no ONNX network"):
        embed_texts(TEXTS, tmp_path)
    with pytest.raises(ValueError, match="no such folder"):
        embed_texts(TEXTS, tmp_path / "absent")


def serve(monkeypatch, folder, status):
    """A hub with the files of the folder, which answers with this status for a pooling file."""

    def download(model, name):
        if (folder / name).exists():
            return folder / name
        cause = OSError("no answer")
        cause.response = SimpleNamespace(status_code=status if name == POOLING else 404)
        raise errors.LocalEntryNotFoundError("not in the cache") from cause

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda model, name: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)


@pytest.mark.parametrize("status", [None, 503])
def test_a_failed_download_is_not_a_missing_file(model, monkeypatch, status):
    serve(monkeypatch, model({}), status)
    with pytest.raises(ValueError, match=f"{POOLING} could not be downloaded: no answer"):
        embed_texts(TEXTS, "some/model")


@pytest.mark.parametrize(("name", "status"), [("some/model", 404), (DEFAULT_MODEL, None)])
def test_a_model_known_to_have_no_pooling_file_takes_the_mean(model, monkeypatch, name, status):
    load_encoder.cache_clear()
    serve(monkeypatch, model({}), status)
    assert_directions(embed_texts(TEXTS, name), [x.sum(0) for x in TOKENS])


def test_blank_texts_are_zeros_and_rows_keep_their_order(model):
    folder = model({})
    vectors = embed_texts([TEXTS[0], None, " ", TEXTS[1], np.nan, TEXTS[0]] * 20, folder)
    assert_directions(vectors[[-6, -3, -1]], [x.sum(0) for x in [*TOKENS, TOKENS[0]]])
    assert not vectors[[1, 2, 4]].any()
    assert embed_texts([], folder).shape == (0, 4)
    with pytest.raises(TypeError, match="list or a column"):
        embed_texts("one text", folder)


def test_whole_texts_are_read_to_their_end(model):
    folder = model({"sentence_bert_config.json": {"max_seq_length": 5}})
    vectors, n_unread = embed_whole_texts(["a a a b b", "a a"], str(folder))
    parts = embed_texts(["a a", "a", "b b"], folder)
    assert_directions(vectors, [np.array([4, 3, 4]) @ parts, parts[0]])
    assert n_unread == 0


def test_texts_of_unknown_words_match_only_their_copies(model):
    vectors, n_unread = embed_whole_texts(["x y", "z w", "x y", "a"], str(model({})))
    assert n_unread == 3
    assert (vectors[0] == vectors[2]).all()
    assert vectors[0] @ vectors[1] < 0.9
