"""The layer that predicts a word model's no-answer logit."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from qa_keras.arrays import MASKED_LOGIT, Tensor
from qa_keras.losses.serialization import PACKAGE
from qa_keras.models.layers.composite import CompositeLayer


@keras.saving.register_keras_serializable(PACKAGE)
class NoAnswerHead(CompositeLayer):
    """A two-layer network on pooled token states, after Clark and Gardner (2018).

    Its inputs are the highest start and end probability, and three weighted means of the states:
    under the start's distribution, the end's, and the uniform one. Its initial output is 0.

    Args:
        hidden_size: Units of the hidden layer.
        **kwargs: Arguments of `keras.layers.Layer`. The dtype is always float32.
    """

    def __init__(self, hidden_size: int = 64, **kwargs: Any) -> None:
        super().__init__(**(kwargs | {"dtype": "float32"}))
        self.hidden_projection = keras.layers.Dense(
            hidden_size, "relu", dtype="float32", name="hidden"
        )
        self.output_projection = keras.layers.Dense(
            1, kernel_initializer="zeros", dtype="float32", name="logit"
        )

    def call(self, logits: Tensor, states: Sequence[Tensor] = ()) -> Tensor:
        """Compute the no-answer logit.

        Args:
            logits: Masked start and end logits, [batch, 2, tokens].
            states: Any number of tensors, each [batch, tokens, any size].

        Returns:
            One logit for each row, [batch].
        """
        logits = ops.stop_gradient(logits)  # Only the span loss shapes the span's distribution.
        uniform_logits = ops.where(logits[:, :1] > MASKED_LOGIT / 2, 0.0, MASKED_LOGIT)
        weights = ops.softmax(ops.concatenate([logits, uniform_logits], axis=1))
        features = [ops.max(weights[:, :2], axis=-1)]
        for values in states:
            means = ops.matmul(weights, ops.cast(values, "float32"))
            features.append(ops.reshape(means, (-1, 3 * values.shape[-1])))
        hidden = self.hidden_projection(ops.concatenate(features, axis=-1))
        return ops.squeeze(self.output_projection(hidden), axis=-1)

    def get_config(self) -> dict[str, Any]:
        """Return the constructor's arguments."""
        return {**super().get_config(), "hidden_size": self.hidden_projection.units}
