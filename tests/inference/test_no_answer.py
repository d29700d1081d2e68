"""Fitting the no-answer probability and its threshold."""

from dataclasses import replace

import numpy as np
import pytest

from qa_keras import ConfigError, Example, FileFormatError, Reader, evaluate
from qa_keras.evaluation.calibration_error import Reliability
from qa_keras.inference.no_answer import (
    NoAnswerCalibration,
    NoAnswerObservations,
    compute_best_span_logit,
)
from qa_keras.inference.scorer import SpanLogits
from qa_keras.text.tokenization import tokenize
from qa_keras.training.calibration import Calibrations, calibrate, fit_calibrations
from tests.helpers import sigmoid
from tests.no_answer_helpers import CONFIG


@pytest.mark.parametrize("max_length", [1, 2, 3, 7, 20, 100])
@pytest.mark.parametrize("token_count", [0, 1, 5, 23])
def test_best_span_logit_is_the_maximum_over_valid_spans(max_length, token_count):
    for logits in np.random.default_rng(0).normal(size=(10, 2, token_count)):
        spans = [
            logits[0, first] + logits[1, last]
            for first in range(token_count)
            for last in range(first, min(first + max_length, token_count))
        ]
        assert compute_best_span_logit(logits, max_length) == max(spans, default=-np.inf)


def sample_observations(count):
    """Every answerable question is answered correctly, so the best threshold is 0.5."""
    rng = np.random.default_rng(0)
    span_logits = rng.normal(4, 5, count)
    is_unanswerable = rng.random(count) < sigmoid(-0.3 * span_logits + 1)
    return NoAnswerObservations(span_logits, is_unanswerable, 1.0 - is_unanswerable, np.ones(count))


def test_fit_recovers_coefficients_and_best_threshold():
    fitted = NoAnswerCalibration.fit(sample_observations(20_000))
    assert fitted[:3] == pytest.approx((-0.3, 1, 0.5), abs=0.05)


@pytest.mark.parametrize("rate", [0.0, 0.05])
def test_bound_limits_false_refusals(rate):
    observations = sample_observations(2000)
    fitted = NoAnswerCalibration.fit(observations, rate)
    correct_logits = observations.span_logits[~observations.is_unanswerable]
    assert rate - 0.01 < np.mean(correct_logits < fitted.min_span_logit) <= rate


def test_loose_bound_keeps_the_best_threshold():
    observations = sample_observations(2000)
    bounded = NoAnswerCalibration.fit(observations, 0.9)
    assert bounded.threshold == NoAnswerCalibration.fit(observations).threshold


def test_fit_fails_without_evidence():
    observations = sample_observations(200)
    for labels in (~observations.is_unanswerable, np.zeros(200, bool), np.ones(200, bool)):
        assert NoAnswerCalibration.fit(observations._replace(is_unanswerable=labels)) is None


def test_prior_dominates_few_questions():
    prior = NoAnswerCalibration(-0.5, 0.0, 0.9)
    fitted = NoAnswerCalibration.fit(sample_observations(12), prior=prior)
    assert fitted[:3] == pytest.approx(prior[:3], abs=0.3)


def test_average_of_copies_is_unchanged():
    member = NoAnswerCalibration(-0.3, 1.0, 0.8)
    assert NoAnswerCalibration.average([member, member]) == pytest.approx(member)


@pytest.mark.parametrize(
    "changes", [{"threshold": 2.0}, {"span_logit_weight": 0.0}, {"bias": "1"}, {"bias": np.nan}]
)
def test_damaged_header_is_rejected(changes):
    with pytest.raises(FileFormatError, match=r"^file: damaged \('no_answer'"):
        header = {"no_answer": NoAnswerCalibration()._asdict() | changes}
        NoAnswerCalibration.from_header(header, "file")


class OverconfidentScorer:
    """Gives the first word the question's logit, or a low one in another question's context."""

    def score(self, pairs, progress=False):
        outputs = []
        for question, context in pairs:
            word, logit = question.split()
            logit = float(logit) if context.startswith(f"{word} ") else -8
            logits = np.array([[logit, logit - 1 - len(question) % 3]] * 2)
            outputs.append(SpanLogits(tokenize(context)[1], logits))
        return outputs


@pytest.fixture(scope="module")
def examples():
    rng, examples = np.random.default_rng(0), []
    for index, logit in enumerate(rng.normal(3, 4, 2000).tolist()):
        question = f"x{index}x {logit}"
        is_correct = rng.random() < sigmoid(1 + len(question) % 3)
        answers = [f"x{index}x" if is_correct else "other"]
        has_answer = rng.random() < sigmoid((logit - 2) / 2)
        examples.append(Example(index, question, f"x{index}x other", answers * int(has_answer)))
    return examples


def test_fit_improves_scores_and_f1_on_other_questions(examples):
    scorer, held_out, test_examples = OverconfidentScorer(), examples[:1000], examples[1000:]
    span, no_answer = fit_calibrations(scorer, CONFIG, held_out)
    fitted, unfitted = Reader(scorer, CONFIG, span, no_answer=no_answer), Reader(scorer, CONFIG)

    def compute_error(reader, allow_no_answer):
        pairs = [(example.question, example.context) for example in test_examples]
        answers = reader.answer_all(pairs, allow_no_answer=allow_no_answer)
        is_correct = [
            answer.text in (example.references or [""])
            for answer, example in zip(answers, test_examples, strict=True)
        ]
        return Reliability.from_scores([a.score for a in answers], is_correct).expected_error

    for allow_no_answer in (True, False):
        errors = [compute_error(reader, allow_no_answer) for reader in (fitted, unfitted)]
        assert errors[0] < 0.05 < errors[1]
    assert evaluate(fitted, test_examples)["f1"] > evaluate(unfitted, test_examples)["f1"] + 3


def test_run_needs_enough_questions_or_a_prior_whose_bound_it_keeps(examples):
    scorer, prior = OverconfidentScorer(), NoAnswerCalibration(max_false_refusal_rate=0.05)
    assert calibrate(scorer, CONFIG, examples[:20]) == (None, None)
    span, no_answer = calibrate(scorer, CONFIG, examples[:20], Calibrations(no_answer=prior))
    assert span is None
    assert no_answer != prior
    assert no_answer.max_false_refusal_rate == 0.05


def test_answerable_questions_suffice_under_any_decoding(examples):
    answerable = [example for example in examples[:300] if example.answers]
    config = replace(CONFIG, decoding="conditioned")
    span, no_answer = fit_calibrations(OverconfidentScorer(), config, answerable)
    assert span is None
    assert -16 < no_answer.min_span_logit < -4


def test_invalid_bound_is_rejected(examples):
    with pytest.raises(ConfigError, match="`max_false_refusal_rate` must be a number from 0 to 1"):
        fit_calibrations(OverconfidentScorer(), CONFIG, examples, max_false_refusal_rate=5)
