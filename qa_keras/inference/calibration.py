"""Converts a span's logits to a calibrated probability that the span is correct."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from qa_keras.arrays import Floats
from qa_keras.errors import FileFormatError

_L2_PENALTY = 1.0
_NEWTON_STEP_COUNT = 25
PRIOR_WEIGHT = 50  # The number of observations that a prior calibration counts as.
_MAX_LOG_PROBABILITY = -1e-4  # Keeps the log odds finite.


def compute_calibration_features(
    logits: Floats, first: int, last: int, log_partition: float
) -> Floats:
    """Compute the inputs of the calibration's logistic regression.

    Args:
        logits: The context's start and end logits, [2, tokens].
        first: The index of the span's first token.
        last: The index of the span's last token.
        log_partition: The result of `compute_log_partition` over all competing spans.

    Returns:
        The span's log odds, which rank it within its context; `log_partition`, which ranks the
        context among others; and 1 for the bias. Shape [3].
    """
    span_logit = float(logits[0, first]) + float(logits[1, last])
    log_probability = min(span_logit - log_partition, _MAX_LOG_PROBABILITY)
    log_odds = log_probability - math.log(-math.expm1(log_probability))
    return np.array([log_odds, log_partition, 1.0])


class Calibration(NamedTuple):
    """The coefficients of a logistic regression on `compute_calibration_features`."""

    log_odds_weight: float
    log_partition_weight: float
    bias: float

    def predict_probability(self, features: Floats) -> float:
        """Predict the probability that a span is correct.

        Args:
            features: The span's `compute_calibration_features`, [3].

        Returns:
            A probability from 0 to 1.
        """
        return float(sigmoid(features @ self))

    @classmethod
    def fit(
        cls, features: Floats, targets: Floats, weights: Floats, prior: Self | None = None
    ) -> Self | None:
        """Fit the regression.

        Args:
            features: Each answer's calibration features, [answers, 3].
            targets: Each answer's correctness, from 0 to 1, [answers].
            weights: Each answer's sample weight, [answers].
            prior: A calibration that regularizes the fit, more strongly for fewer answers.

        Returns:
            The calibration, or None if accuracy does not increase with the log odds, as for an
            untrained model.
        """
        fitted = cls(*fit_logistic_regression(features, targets, weights, prior))
        return fitted if fitted.log_odds_weight > 0 else None

    @classmethod
    def from_header(cls, header: dict[str, Any], source: object) -> Self | None:
        """Read the calibration of a stored reader.

        Args:
            header: The reader's JSON header.
            source: The file that an error names.

        Returns:
            The calibration, or None if the reader has none.

        Raises:
            FileFormatError: If the stored value is not three numbers.
        """
        match header.get("calibration"):
            case None:
                return None
            case [float(log_odds_weight), float(log_partition_weight), float(bias)]:
                return cls(log_odds_weight, log_partition_weight, bias)
            case value:
                raise FileFormatError(
                    f"{source}: damaged ('calibration' must be three numbers; "
                    f"received {value!r:.80})"
                )


def fit_logistic_regression(
    features: Floats, targets: Floats, weights: Floats, prior: Sequence[float] | None
) -> list[float]:
    """Fit an L2-regularized logistic regression by Newton's method.

    Args:
        features: The inputs, including a column of ones for a bias, [observations, features].
        targets: The outcomes, from 0 to 1, [observations].
        weights: The sample weights, [observations].
        prior: Coefficients that count as `PRIOR_WEIGHT` observations, [features].

    Returns:
        The coefficients, [features].
    """
    coefficients, prior_mean = np.zeros(features.shape[1]), np.zeros(features.shape[1])
    if prior:  # Its predictions are added as pseudo-observations at the same points.
        prior_mean, ratio = np.array(prior), PRIOR_WEIGHT / weights.sum()
        targets = (targets + ratio * sigmoid(features @ prior_mean)) / (1 + ratio)
        weights = weights * (1 + ratio)
    for _ in range(_NEWTON_STEP_COUNT):
        probabilities = sigmoid(features @ coefficients)
        gradient = features.T @ (weights * (probabilities - targets))
        gradient += _L2_PENALTY * (coefficients - prior_mean)
        hessian = (features.T * (weights * probabilities * (1 - probabilities))) @ features
        hessian += _L2_PENALTY * np.eye(len(coefficients))
        coefficients -= np.linalg.solve(hessian, gradient)
    return list(map(float, coefficients))


def sigmoid(values: Floats) -> Floats:
    """Return the logistic function of `values`, without overflow."""
    probabilities: Floats = np.exp(-np.logaddexp(0, -values))
    return probabilities
