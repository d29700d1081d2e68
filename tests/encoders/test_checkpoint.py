"""Each architecture's weight mapping, against BERT's, which the model tests verify numerically."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from qa_keras import Config, FileFormatError
from qa_keras.encoders.checkpoint import read_encoder
from tests.helpers import write_encoder
from tests.text.test_full_text import build_description

DIRECTORY = Path("encoder")
CONFIG = Config(model="transformer", encoder=str(DIRECTORY), context_len=64)
POSITIONS = "transformer/embedder/positions/embeddings"
SEGMENTS = "transformer/embedder/segments/embeddings"
TOKEN_TYPES = "embeddings.token_type_embeddings.weight"
DISTILBERT_NAMES = {  # Replaced in this order.
    "encoder.layer": "transformer.layer",
    "attention.self.query": "attention.q_lin",
    "attention.self.key": "attention.k_lin",
    "attention.self.value": "attention.v_lin",
    "attention.output.dense": "attention.out_lin",
    "attention.output.LayerNorm": "sa_layer_norm",
    "intermediate.dense": "ffn.lin1",
    "output.dense": "ffn.lin2",
    "output.LayerNorm": "output_layer_norm",
}


def test_distilbert_maps_to_bert_weights_without_segments():
    tensors, renamed = write_encoder(DIRECTORY), {}
    expected = read_encoder(CONFIG).weights | {SEGMENTS: np.zeros((2, 16))}
    del tensors[TOKEN_TYPES]
    for name, tensor in tensors.items():
        for bert_name, distilbert_name in DISTILBERT_NAMES.items():
            name = name.replace(bert_name, distilbert_name)
        renamed[f"distilbert.{name}"] = tensor
    save_file(renamed, DIRECTORY / "model.safetensors")
    settings = {"model_type": "distilbert", "dim": 16, "n_layers": 2, "n_heads": 4}
    (DIRECTORY / "config.json").write_text(json.dumps(settings | {"hidden_dim": 24}))
    _, config, _, weights = read_encoder(CONFIG)
    np.testing.assert_equal(weights, expected)
    assert (config.hidden_size, config.attention_heads, config.feed_forward_size) == (16, 4, 24)
    assert (config.transformer_layers, config.norm_epsilon) == (2, 1e-12)


@pytest.mark.parametrize(
    ("model_type", "tokenizer_kind"), [("roberta", "byte_level"), ("xlm-roberta", "unigram")]
)
def test_roberta_skips_padding_positions_and_duplicates_segment(model_type, tokenizer_kind):
    tensors = write_encoder(DIRECTORY)
    expected = read_encoder(CONFIG).weights
    expected |= {POSITIONS: expected[POSITIONS][2:], SEGMENTS: expected[SEGMENTS][[0, 0]]}
    write_encoder(DIRECTORY, model_type=model_type, pad_token_id=1)
    embeddings = np.random.default_rng(0).normal(size=(300, 16)).astype("float32")
    tensors["embeddings.word_embeddings.weight"] = embeddings
    tensors[TOKEN_TYPES] = tensors[TOKEN_TYPES][:1]
    prefixed = {f"roberta.{name}": tensor for name, tensor in tensors.items()}
    save_file(prefixed, DIRECTORY / "model.safetensors")
    (DIRECTORY / "tokenizer.json").write_text(json.dumps(build_description(tokenizer_kind)))
    _, config, vocabulary, weights = read_encoder(CONFIG)
    np.testing.assert_equal(weights, expected)
    np.testing.assert_equal(vocabulary.vectors.matrix[1:], embeddings)
    assert config.max_positions == 510
    assert vocabulary.special_token_ids == ([1], [2, 2], [2])  # <s> a </s></s> b </s>


@pytest.mark.parametrize(("key", "value"), [("num_attention_heads", 5), ("hidden_size", "16")])
def test_invalid_size_error_names_key(key, value):
    write_encoder(DIRECTORY, **{key: value})
    with pytest.raises(FileFormatError, match=rf"config\.json: .*{key}"):
        read_encoder(CONFIG)
