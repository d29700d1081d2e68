"""The reliability diagram and the expected calibration error of answer scores."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from qa_keras.arrays import Floats

_BIN_COUNT = 10


class Reliability(NamedTuple):
    """Statistics for each non-empty bin of scores. The bins have equal width.

    Attributes:
        fractions: The fraction of all answers in each bin, [bins].
        mean_scores: The mean score in each bin, [bins].
        accuracies: The fraction of correct answers in each bin, [bins].
    """

    fractions: Floats
    mean_scores: Floats
    accuracies: Floats

    @classmethod
    def from_scores(cls, scores: Sequence[float], is_correct: Sequence[bool]) -> Self:
        """Bin answers by score.

        Args:
            scores: Each answer's score, from 0 to 1.
            is_correct: Whether each answer is an exact match.

        Returns:
            The statistics of the non-empty bins.
        """
        bins = (np.array(scores) * _BIN_COUNT).astype(int).clip(max=_BIN_COUNT - 1)
        is_used = np.bincount(bins) > 0
        counts, score_sums, correct_counts = (
            np.bincount(bins, weights)[is_used] for weights in (None, scores, is_correct)
        )
        return cls(counts / len(bins), score_sums / counts, correct_counts / counts)

    @property
    def expected_error(self) -> float:
        """The expected calibration error."""
        return float(self.fractions @ np.abs(self.mean_scores - self.accuracies))
