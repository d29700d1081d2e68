"""Fits a trained reader's scores to questions that were held out of its training file."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from qa_keras.config import Config
from qa_keras.datasets.example import Example, check_examples
from qa_keras.datasets.subsets import select_fixed_subset
from qa_keras.evaluation.squad_metrics import compute_answer_metrics, select_labeled_examples
from qa_keras.inference.calibration import Calibration, compute_calibration_features
from qa_keras.inference.decoding import compute_log_partition
from qa_keras.inference.no_answer import (
    NoAnswerCalibration,
    NoAnswerObservations,
    compute_best_span_logit,
)
from qa_keras.inference.scorer import Scorer, SpanLogits
from qa_keras.inference.span_boundaries import adjust_span_logits
from qa_keras.reader import Answer, Reader
from qa_keras.reader_arguments import parse_probability
from qa_keras.text.tokenization import find_covering_span

MIN_QUESTION_COUNT, MAX_QUESTION_COUNT = 100, 2000
# Every fourth question is also paired with another context. Those pairs have 10% of the weight.
_MISMATCHED_STRIDE, _MISMATCHED_WEIGHT = 4, 4 / 9


class Calibrations(NamedTuple):
    """What is fitted to held-out questions. A part is None if it was not fitted.

    Attributes:
        span: Gives the probability that a span is correct. With `no_answer_output`, that is
            conditional on the context having an answer.
        no_answer: Gives the probability of no answer, and its threshold.
    """

    span: Calibration | None = None
    no_answer: NoAnswerCalibration | None = None


class _Observation(NamedTuple):
    example: Example
    weight: float
    output: SpanLogits
    answer: Answer  # The forced span.


def calibrate(
    scorer: Scorer, config: Config, held_out: Sequence[Example], prior: Calibrations | None = None
) -> Calibrations:
    """Calibrate a finished run, on up to `MAX_QUESTION_COUNT` questions.

    Args:
        scorer: The trained model.
        config: The run's configuration.
        held_out: Examples of the training file that the run did not train on; never a dev file's.
        prior: The calibrations of the reader that the run was fine-tuned from. Each is updated by
            any number of examples, whereas a fit without one needs `MIN_QUESTION_COUNT`. The new
            threshold has the same `max_false_refusal_rate`.

    Returns:
        The calibrations. A part is None if its fit fails, or if there are too few examples.
    """
    prior = prior or Calibrations()
    has_enough_data = len(held_out) >= MIN_QUESTION_COUNT
    fits_span = config.decoding == "joint" and (has_enough_data or prior.span)
    fits_no_answer = config.no_answer_output and (has_enough_data or prior.no_answer)
    if not (held_out and (fits_span or fits_no_answer)):
        return Calibrations()
    span, no_answer = fit_calibrations(
        scorer,
        config,
        select_fixed_subset(held_out, MAX_QUESTION_COUNT),
        max_false_refusal_rate=prior.no_answer.max_false_refusal_rate if prior.no_answer else None,
        prior=prior,
    )
    return Calibrations(span if fits_span else None, no_answer if fits_no_answer else None)


def fit_calibrations(
    scorer: Scorer,
    config: Config,
    held_out: Iterable[Example],
    *,
    max_false_refusal_rate: float | None = None,
    prior: Calibrations | None = None,
) -> Calibrations:
    """Fit the scores, the no-answer probability and its threshold, for any scorer.

    Args:
        scorer: Computes the logits, such as `Reader.scorer`.
        config: Its configuration, such as `Reader.config`.
        held_out: Labeled examples that it was not trained on. Some questions are also
            paired with another example's context, as unanswerable ones.
        max_false_refusal_rate: None selects the threshold with the highest F1. A number from 0 to 1
            selects it among those that reject at most this fraction of the correct spans.
        prior: Calibrations that regularize the fit, as 50 questions would.

    Returns:
        The calibrations. `span` needs joint decoding, and `no_answer` needs `no_answer_output`.
        Either is None if the logits do not predict the outcomes.

    Raises:
        ConfigError: If `max_false_refusal_rate` is not a number from 0 to 1.
        InvalidInputError: If `held_out` has no labeled example, or has the wrong type.
    """
    if max_false_refusal_rate is not None:
        max_false_refusal_rate = parse_probability("max_false_refusal_rate", max_false_refusal_rate)
    labeled = select_labeled_examples(check_examples(held_out, "held_out"))
    observations = _collect_observations(scorer, config, labeled)
    prior, no_answer = prior or Calibrations(), None
    if config.no_answer_output and observations:
        no_answer = NoAnswerCalibration.fit(
            _summarize_for_no_answer(observations, config), max_false_refusal_rate, prior.no_answer
        )
        observations = [each for each in observations if each.example.answers]
    if config.decoding != "joint" or not observations:
        return Calibrations(None, no_answer)
    return Calibrations(_fit_span_calibration(observations, config, prior.span), no_answer)


def _collect_observations(
    scorer: Scorer, config: Config, matched: list[Example]
) -> list[_Observation]:
    mismatched = _build_mismatched_examples(matched, config)
    examples, reader = matched + mismatched, Reader(scorer, config)
    weights = [1.0] * len(matched) + [_MISMATCHED_WEIGHT] * len(mismatched)
    outputs = scorer.score([(e.question, e.context) for e in examples], progress=True)
    answers = [
        reader.decode_best_span(output, example.context)
        for output, example in zip(outputs, examples, strict=True)
    ]
    if config.decoding == "joint":  # The features must come from the tokens that `reader` decodes.
        outputs = [
            adjust_span_logits(output, example.context, config.max_answer_len)
            for output, example in zip(outputs, examples, strict=True)
        ]
    return [
        _Observation(example, weight, output, answer)
        for example, weight, output, answer in zip(examples, weights, outputs, answers, strict=True)
        if len(output.offsets)
    ]


def _build_mismatched_examples(matched: list[Example], config: Config) -> list[Example]:
    """Pair questions with the context half the list away, which is rarely of the same article."""
    rotated = matched[len(matched) // 2 :] + matched[: len(matched) // 2]
    examples = [
        example._replace(context=other.context)
        for example, other in list(zip(matched, rotated, strict=True))[::_MISMATCHED_STRIDE]
        if other.context != example.context
    ]
    if not config.no_answer_output:
        return examples
    return [
        example._replace(answers=())
        for example in examples
        if not any(reference in example.context for reference in example.references)
    ]


def _summarize_for_no_answer(
    observations: list[_Observation], config: Config
) -> NoAnswerObservations:
    rows = [
        (
            compute_best_span_logit(output.logits, config.max_answer_len),
            not example.answers,
            compute_answer_metrics(answer.text, example.references).f1 / 100
            if example.answers
            else 0.0,
            weight,
        )
        for example, weight, output, answer in observations
    ]
    return NoAnswerObservations(*map(np.array, zip(*rows, strict=True)))


def _fit_span_calibration(
    observations: list[_Observation], config: Config, prior: Calibration | None
) -> Calibration | None:
    features = [
        compute_calibration_features(
            output.logits,
            *find_covering_span(output.offsets, answer.start, answer.end),
            compute_log_partition(output.logits, config.max_answer_len),
        )
        for _, _, output, answer in observations
    ]
    outcomes = [_compute_outcome(each.answer.text, each.example) for each in observations]
    weights = [each.weight for each in observations]
    return Calibration.fit(np.array(features), np.array(outcomes), np.array(weights), prior)


def _compute_outcome(answer: str, example: Example) -> float:
    """Return exact match in [0, 1]; with a single reference, F1, since boundaries are noisy."""
    if not example.answers:
        return 0.0
    exact_match, f1 = compute_answer_metrics(answer, example.references)
    return exact_match / 100 if len(example.answers) > 1 else f1 / 100
