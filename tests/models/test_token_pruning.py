from dataclasses import replace

import numpy as np
import pytest
from keras import ops

from qa_keras.arrays import MASKED_LOGIT
from qa_keras.config import Config
from qa_keras.models import build_model
from qa_keras.models.layers.token_pruning import (
    ActiveTokens,
    TokenPruning,
    compute_distance_weights,
)
from qa_keras.preprocessing.subword_batcher import CONTEXT, PADDING, QUESTION
from qa_keras.storage.saved_reader import assign_weights_by_path, get_weights_by_path
from tests.helpers import randomize_weights

CONFIG = Config(
    model="transformer",
    **dict.fromkeys(["hidden_size", "embedding_size", "feed_forward_size"], 8),
    attention_heads=2,
    transformer_layers=4,
    max_positions=512,
    norm_epsilon=1e-5,
    context_len=300,
    narrow_after=1,
    narrow_times=2,
    narrow_share=0.5,
)


def build_roles(*sizes):
    """Return the roles of rows with the given (context, question) lengths."""
    max_length = max(map(sum, sizes))
    rows = [np.repeat([CONTEXT, QUESTION, PADDING], [c, q, max_length - c - q]) for c, q in sizes]
    return np.array(rows, np.int32)


def build_batch(*sizes):
    roles = build_roles(*sizes)
    vectors = [np.random.default_rng(c).normal(size=(roles.shape[1], 8)) for c, _ in sizes]
    positions = np.indices(roles.shape, np.int32)[1]
    return {"vectors": np.array(vectors, np.float32), "positions": positions, "roles": roles}


def select_indices(peaks, context, question):
    logits = np.full((1, 2, context + question), -20.0, np.float32)
    for index, logit in peaks.items():
        logits[:, :, index] = logit
    roles = build_roles((context, question))
    tokens = ActiveTokens.from_embeddings(ops.zeros((*roles.shape, 8)), ops.array(roles))
    weights = compute_distance_weights(roles.size)
    return set(TokenPruning(0.5).select_tokens(tokens, logits, weights).indices.numpy())


@pytest.fixture(scope="module")
def model():
    randomize_weights(model := build_model(CONFIG))
    return model


def test_pruning_keeps_question_and_more_tokens_near_likelier_span():
    neighborhoods = {*range(50 - 27, 50 + 28), *range(150 - 17, 150 + 18)}
    assert select_indices({50: 5, 150: 2.5}, 190, 10) == neighborhoods | set(range(190, 200))


@pytest.mark.parametrize(
    ("context", "question", "kept"), [(5, 5, 10), (50, 10, 40), (60, 100, 116), (3, 100, 103)]
)
def test_pruning_keeps_minimum_token_counts(context, question, kept):
    indices = select_indices({1: 0}, context, question)
    assert len(indices) == kept
    assert indices >= {1, *range(context, context + question)}


def test_pruning_updates_only_active_token_logits(model):
    batch = build_batch((190, 10))
    outputs = model(batch)
    first, second = outputs["auxiliary_logits"].numpy()[0]
    last = outputs["span_logits"].numpy()[0]
    assert [(first != second).any(0).sum(), (second != last).any(0).sum()] == [90, 40]
    assert (np.abs(last[:, :190]) < 100).all()
    assert (last[:, 190:] == MASKED_LOGIT).all()
    assert model.compute_hidden_states(batch).shape == (1, 50, 8)


def test_logits_are_independent_of_batch(model):
    sizes = [(190, 10), (90, 30), (4, 3), (60, 100)]
    for size, batched in zip(sizes, model(build_batch(*sizes))["span_logits"].numpy(), strict=True):
        np.testing.assert_allclose(
            batched[:, : sum(size)], model(build_batch(size))["span_logits"][0], atol=1e-4
        )


def test_keeping_all_tokens_matches_unpruned_transformer(model):
    batch, weights, logits = build_batch((90, 10), (50, 5)), get_weights_by_path(model.weights), []
    for changes in ({"narrow_share": 1.0}, {"narrow_after": 0}):
        other = build_model(replace(CONFIG, **changes))
        assign_weights_by_path(
            other.weights, {w.path: weights[w.path] for w in other.weights}, None
        )
        logits.append(other(batch)["span_logits"])
    np.testing.assert_allclose(*logits, atol=1e-4)
