from dataclasses import replace

import numpy as np
import pytest

from qa_keras.arrays import MASKED_LOGIT
from qa_keras.config import Config
from qa_keras.models import Baseline, build_model
from qa_keras.models.layers import NoAnswerHead
from qa_keras.storage.saved_reader import get_weights_by_path
from tests.helpers import randomize_weights
from tests.models.batches import build_sampler
from tests.models.test_token_pruning import CONFIG as TRANSFORMER_CONFIG
from tests.models.test_token_pruning import build_batch

CONFIG = Config(
    hidden_size=4, embedding_size=4, learned_words=20, batch_size=3, no_answer_output=True
)


class PairModel(Baseline):
    """Returns a plain pair from `read`, as a user-defined model does."""

    def read(self, batch, training):
        logits, weights = super().read(batch, training)
        return logits, weights


@pytest.mark.parametrize("model_class", [Baseline, PairModel])
def test_word_model_logits_are_relative_to_learned_logit(model_class):
    (model := model_class(CONFIG)).create_weights()
    randomize_weights(model)
    inputs = build_sampler(replace(CONFIG, crop_len=8)).get_batch(0, cropped=True).inputs
    inputs["contexts"][:, -1] = 0
    outputs, (logits, _) = model(inputs), model.read(inputs, False)
    assert np.all(outputs["no_answer_logit"] != 0)
    expected = logits - outputs["no_answer_logit"][:, None, None]
    np.testing.assert_allclose(outputs["span_logits"], expected, rtol=1e-5)
    assert np.all(outputs["span_logits"][:, :, -1] == MASKED_LOGIT)


def test_head_ignores_padding():
    rng, head = np.random.default_rng(0), NoAnswerHead()
    logits, states = rng.normal(size=(1, 2, 5)), rng.normal(size=(1, 5, 3))
    logits[:, :, 3:] = MASKED_LOGIT
    head(logits, [states])
    randomize_weights(head)
    expected = head(logits[:, :, :3], [states[:, :3]])
    np.testing.assert_allclose(head(logits, [states]), expected, rtol=1e-5)


def test_transformer_trains_every_head_without_new_weights():
    model = build_model(replace(TRANSFORMER_CONFIG, no_answer_output=True))
    assert not any("no_answer" in path for path in get_weights_by_path(model.weights))
    model.compile()
    outputs = model(build_batch((50, 5)))
    terms = model.compute_loss_terms(np.array([[-1, -1]]), outputs)
    log_odds = np.logaddexp.reduce(outputs["auxiliary_logits"], axis=-1)
    expected = 0.5 * np.logaddexp(0, log_odds).sum(axis=-1).mean(axis=-1)
    np.testing.assert_allclose(terms["loss_narrowing"], expected, rtol=1e-5)
    assert terms["loss_start"] == 0 < terms["loss_no_answer"]


def test_keep_fractions_apply_only_in_training():
    model = build_model(TRANSFORMER_CONFIG)
    batch = build_batch((190, 10)) | {"keep_fractions": np.float32([0.75])}
    assert model.compute_hidden_states(batch, training=True).shape[1] == 112
    assert model.compute_hidden_states(batch).shape[1] == 50
