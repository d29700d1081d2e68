"""The chunked paper's losses, which grow with the distance from the true token."""

from typing import Any

import keras
from keras import ops

from qa_keras.arrays import Tensor
from qa_keras.losses.serialization import PACKAGE
from qa_keras.losses.span_loss import (
    SpanLoss,
    compute_displacements,
    compute_position_errors,
    start_and_end,
)

# With an exponent below 1 the slope at 0 is infinite, so the loss is linear below this error.
_LINEAR_THRESHOLD = 0.01


class DistanceLoss(SpanLoss):
    """The base class of the losses that raise a distance to a power.

    Args:
        distance_power: The exponent.
        **kwargs: Arguments of `SpanLoss`.
    """

    setting_names = (*SpanLoss.setting_names, "distance_power")

    def __init__(self, distance_power: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.distance_power = distance_power


@keras.saving.register_keras_serializable(PACKAGE)
class WeightedDistribution(DistanceLoss):
    """sum_i p_i |i - true position| ^ distance_power, for the start and for the end."""

    def span_terms(self, spans: Tensor, outputs: Tensor) -> dict[str, Tensor]:
        """Return `loss_start` and `loss_end`, each [batch]."""
        costs = ops.power(ops.abs(compute_displacements(spans, outputs)), self.distance_power)
        return start_and_end(ops.sum(ops.softmax(outputs) * costs, axis=-1))


@keras.saving.register_keras_serializable(PACKAGE)
class Regression(DistanceLoss):
    """|predicted - true position| ^ distance_power. A power of 2 is the Euclidean loss."""

    def span_terms(self, spans: Tensor, outputs: Tensor) -> dict[str, Tensor]:
        """Return `loss_start` and `loss_end`, each [batch]."""
        errors = ops.abs(compute_position_errors(spans, outputs))
        slopes = ops.power(ops.maximum(errors, _LINEAR_THRESHOLD), self.distance_power - 1)
        return start_and_end(errors * slopes)
