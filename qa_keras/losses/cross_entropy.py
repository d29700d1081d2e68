"""Cross entropy, against one-hot labels and against smoothed labels."""

from typing import Any

import keras
from keras import ops

from qa_keras.arrays import MASKED_LOGIT, Tensor
from qa_keras.losses.serialization import PACKAGE
from qa_keras.losses.span_loss import (
    SpanLoss,
    compute_displacements,
    negative_log_likelihood,
    start_and_end,
)


@keras.saving.register_keras_serializable(PACKAGE)
class CrossEntropy(SpanLoss):
    """-log p(true start) - log p(true end). Takes the arguments of `SpanLoss`."""

    def span_terms(self, spans: Tensor, outputs: Tensor) -> dict[str, Tensor]:
        """Return `loss_start` and `loss_end`, each [batch]."""
        return start_and_end(negative_log_likelihood(spans, outputs))


@keras.saving.register_keras_serializable(PACKAGE)
class Smudged(SpanLoss):
    """Cross entropy against labels that are smoothed with a triangular window.

    Args:
        smudge_radius: Tokens on each side of the true one that get probability, padding excluded.
        **kwargs: Arguments of `SpanLoss`.
    """

    setting_names = (*SpanLoss.setting_names, "smudge_radius")

    def __init__(self, smudge_radius: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.smudge_radius = smudge_radius

    def span_terms(self, spans: Tensor, outputs: Tensor) -> dict[str, Tensor]:
        """Return `loss_start` and `loss_end`, each [batch]."""
        distances = ops.abs(compute_displacements(spans, outputs))
        labels = ops.relu(self.smudge_radius + 1 - distances)
        labels = ops.where(outputs > MASKED_LOGIT / 2, labels, 0.0)
        labels /= ops.sum(labels, axis=-1, keepdims=True)
        return start_and_end(-ops.sum(labels * ops.log_softmax(outputs), axis=-1))
