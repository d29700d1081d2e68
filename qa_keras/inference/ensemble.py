"""Averages the probabilities of several readers."""

from collections.abc import Sequence

import numpy as np

from qa_keras.arrays import MASKED_LOGIT, Floats, Ints
from qa_keras.config import Config
from qa_keras.inference.decoding import compute_conditioned_marginals, log_softmax
from qa_keras.inference.no_answer import compute_best_span_logit
from qa_keras.inference.scorer import Scorer, SpanLogits


class EnsembleScorer:
    """A `Scorer` that aligns its members by character offset, so their tokenizers may differ.

    Args:
        members: The scorers to average.
        conditioned: For each member, whether its end distribution is conditioned on the start.
        no_answer_indices: The members that have a no-answer output. The logit of the ensemble's
            best span is the mean of theirs, so only they decide whether there is an answer.
        max_answer_len: The maximum number of tokens in such a span.
    """

    def __init__(
        self,
        members: Sequence[Scorer],
        conditioned: Sequence[bool],
        no_answer_indices: Sequence[int] = (),
        max_answer_len: int = Config.max_answer_len,
    ) -> None:
        self._members, self._conditioned = members, conditioned
        self._no_answer_indices, self._max_answer_len = no_answer_indices, max_answer_len

    def score(self, pairs: Sequence[tuple[str, str]], progress: bool = False) -> list[SpanLogits]:
        """Compute the logits of the members' mean probabilities. See `Scorer.score`."""
        outputs_by_member = [member.score(pairs, progress) for member in self._members]
        return [self._average_outputs(outputs) for outputs in zip(*outputs_by_member, strict=True)]

    def contains_word(self, word: str) -> bool:
        """Return whether the normalized `word` is in any member's vocabulary."""
        return any(member.contains_word(word) for member in self._members)

    def _average_outputs(self, outputs: Sequence[SpanLogits]) -> SpanLogits:
        # Probabilities can be summed into coarser tokens, but not divided among finer ones.
        coarsest = min(outputs, key=lambda output: len(output.offsets))
        if not len(coarsest.offsets):
            return coarsest
        total = np.zeros(coarsest.logits.shape)
        for output, is_conditioned in zip(outputs, self._conditioned, strict=True):
            log_probabilities = log_softmax(output.logits)
            if is_conditioned:
                log_probabilities = compute_conditioned_marginals(log_probabilities)
            probabilities = np.exp(log_probabilities)
            total += _align_probabilities(probabilities, output.offsets, coarsest.offsets)
        logits = np.log(
            total / len(outputs), out=np.full_like(total, MASKED_LOGIT), where=total > 0
        )
        # Adding the mean normalizer preserves the probabilities, and makes contexts comparable.
        deciding_outputs = [outputs[index] for index in self._no_answer_indices]
        normalizers = [
            np.logaddexp.reduce(output.logits, axis=1) for output in deciding_outputs or outputs
        ]
        logits += np.mean(normalizers, axis=0)[:, None]
        if deciding_outputs:
            span_logits = [
                compute_best_span_logit(output.logits, self._max_answer_len)
                for output in deciding_outputs
            ]
            excess = compute_best_span_logit(logits, self._max_answer_len) - np.mean(span_logits)
            logits -= excess / 2  # A span's logit is the sum of both rows.
        return SpanLogits(coarsest.offsets, logits)


def _align_probabilities(probabilities: Floats, offsets: Ints, target_offsets: Ints) -> Floats:
    """Sum start and end probabilities, [2, tokens], into the target tokens that contain them."""
    target_count = len(target_offsets)
    target_indices = (
        target_offsets[:, 1].searchsorted(offsets[:, 0], "right"),
        target_offsets[:, 0].searchsorted(offsets[:, 1]) - 1,
    )
    return np.stack(
        [
            np.bincount(indices.clip(0, target_count - 1), weights, target_count)
            for indices, weights in zip(target_indices, probabilities, strict=True)
        ],
        dtype=np.float64,
    )
