import numpy as np
import pytest

from qa_keras.arrays import MASKED_LOGIT
from qa_keras.config import LOSSES, Config
from qa_keras.losses import Batchwise, CrossEntropy, build_loss
from qa_keras.losses.distillation import compute_kl_divergence, compute_two_part_loss
from qa_keras.losses.no_answer import compute_masked_terms
from qa_keras.losses.span_loss import sum_loss_terms
from tests.helpers import sigmoid, softmax

LOGITS = np.random.default_rng(0).normal(size=(4, 2, 6)).astype("float32")
LOGITS[:, :, 5] = MASKED_LOGIT
SPANS = np.array([[1, 4], [-1, -1], [4, 4], [-2, -2]], np.int32)


def test_cross_entropy_equals_softmax_over_zero_and_tokens():
    terms = compute_masked_terms(CrossEntropy().compute_terms, SPANS, LOGITS, True)
    probabilities = softmax(np.pad(LOGITS, [(0, 0), (0, 0), (1, 0)]))
    expected = [-np.log(probabilities[row, [0, 1], SPANS[row] + 1]).sum() for row in range(3)]
    np.testing.assert_allclose(sum_loss_terms(terms), [*expected, 0], rtol=1e-5)


@pytest.mark.parametrize("name", [name for name in LOSSES if name != "regression"])
def test_rows_without_span_do_not_change_span_loss(name):
    loss = build_loss(Config(loss=name, length_penalty=0.1))
    terms = compute_masked_terms(loss.compute_terms, SPANS, LOGITS, False)
    expected = loss.call(SPANS[::2], LOGITS[::2]).numpy()
    np.testing.assert_allclose(sum_loss_terms(terms), [expected[0], 0, expected[1], 0], rtol=1e-5)


def test_rows_without_span_do_not_disable_batchwise_end_loss():
    terms = compute_masked_terms(Batchwise().compute_terms, SPANS, LOGITS, True)
    np.testing.assert_array_equal(terms["share_training_end"], 1)


def test_two_part_loss_weights_span_term_by_answer_probability():
    teacher_logits = LOGITS[::-1].copy()
    targets = np.repeat(np.float32([[1], [0], [0.25], [-1]]), 2, axis=1)
    predicted = sigmoid(np.logaddexp.reduce(LOGITS / 2, axis=-1))
    entropies = -(targets * np.log(predicted) + (1 - targets) * np.log1p(-predicted)).sum(axis=1)
    divergences = compute_kl_divergence(teacher_logits, LOGITS, 2.0).numpy()
    expected = divergences * [1, 0.3, 0.475, 1] + 1.5 * 4 * entropies * [1, 1, 1, 0]
    actual = compute_two_part_loss(teacher_logits, targets, LOGITS, 2.0)
    np.testing.assert_allclose(actual, expected, rtol=1e-4)
