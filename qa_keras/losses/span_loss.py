"""The base class of all losses, and the functions that they are written with."""

from typing import Any, ClassVar

import keras
from keras import ops

from qa_keras.arrays import Tensor
from qa_keras.config import LOSSES
from qa_keras.losses.serialization import CLASS_KEY, PACKAGE, serialize_as_base_class
from qa_keras.utils.registry import get_reference


@keras.saving.register_keras_serializable(PACKAGE)
class SpanLoss(keras.losses.Loss):
    """A sum of named terms, which TensorBoard also shows. A subclass defines `span_terms`.

    `spans` are the answers' first and last token indices, [batch, 2]. `outputs` are the start and
    end logits, [batch, 2, tokens], which are -1e9 at padding; or regressed positions, [batch, 2].

    Args:
        length_penalty: Weight of the absolute error in the answer's expected length.
        **kwargs: Arguments of `keras.losses.Loss`. The dtype is always float32.

    Attributes:
        setting_names: The constructor arguments that are also fields of `Config`. Each is stored
            in an attribute of the same name.
        needs_whole_batch: Whether a row's loss depends on the other rows.
    """

    setting_names: ClassVar[tuple[str, ...]] = ("length_penalty",)
    needs_whole_batch: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        serialize_as_base_class(cls, SpanLoss)

    def __init__(self, *, length_penalty: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**(kwargs | {"dtype": "float32"}))
        self.length_penalty = length_penalty

    def call(self, spans: Tensor, outputs: Tensor) -> Tensor:
        """Compute each row's loss.

        Args:
            spans: True token indices, [batch, 2].
            outputs: Logits, [batch, 2, tokens], or positions, [batch, 2].

        Returns:
            The sum of the `loss_...` values of `compute_terms`, [batch].
        """
        return sum_loss_terms(self.compute_terms(spans, outputs))

    def compute_terms(self, spans: Tensor, outputs: Tensor) -> dict[str, Tensor]:
        """Compute `span_terms` and the length penalty.

        Args:
            spans: True token indices, [batch, 2].
            outputs: Logits, [batch, 2, tokens], or positions, [batch, 2].

        Returns:
            Named values, each [batch]. Those named `loss_...` add up to the loss.
        """
        spans, outputs = ops.cast(spans, "int32"), ops.convert_to_tensor(outputs, "float32")
        terms = self.span_terms(spans, outputs)
        if self.length_penalty:
            errors = compute_position_errors(spans, outputs)
            terms["loss_length"] = self.length_penalty * ops.abs(errors[:, 1] - errors[:, 0])
        return terms

    def span_terms(self, spans: Tensor, outputs: Tensor) -> dict[str, Tensor]:
        """Compute the terms that define this loss.

        Args:
            spans: True token indices, int32, [batch, 2].
            outputs: Logits, [batch, 2, tokens], or positions, [batch, 2].

        Returns:
            Named values, each [batch]. Those named `loss_...` are summed; others are only logged.
        """
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        """Return the constructor's arguments, and the class's reference."""
        settings = {name: getattr(self, name) for name in self.setting_names}
        return {**super().get_config(), **settings, CLASS_KEY: get_reference(type(self))}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> SpanLoss:
        """Rebuild a loss from `get_config`'s result.

        Args:
            config: The stored arguments.

        Returns:
            The loss. If its class is user-defined and not imported, a placeholder that raises
            `MissingDependencyError` when called, so that a saved model still loads for prediction.
        """
        arguments = dict(config)
        reference = arguments.pop(CLASS_KEY, "")
        if cls is not SpanLoss:
            return cls(**arguments)
        if LOSSES.find_class(reference) is None:
            return _MissingLoss(config)
        loss: SpanLoss = LOSSES.get_class(reference, SpanLoss).from_config(arguments)
        return loss


class _MissingLoss(SpanLoss):
    """Holds the stored config of a loss whose class is not imported."""

    def __init__(self, stored_config: dict[str, Any]) -> None:
        super().__init__()
        self._stored_config = dict(stored_config)

    def span_terms(self, spans: Tensor, outputs: Tensor) -> dict[str, Tensor]:
        raise LOSSES.build_missing_class_error(self._stored_config[CLASS_KEY])

    def get_config(self) -> dict[str, Any]:
        return dict(self._stored_config)


def sum_loss_terms(terms: dict[str, Tensor]) -> Tensor:
    """Sum the terms that are part of the loss.

    Args:
        terms: Named values, each [batch].

    Returns:
        The sum of those named `loss_...`, [batch].
    """
    return sum(term for name, term in terms.items() if name.startswith("loss_"))


def compute_position_errors(spans: Tensor, outputs: Tensor) -> Tensor:
    """Subtract the true positions from the regressed or expected ones.

    Args:
        spans: True token indices, [batch, 2].
        outputs: Logits, [batch, 2, tokens], or positions, [batch, 2].

    Returns:
        Signed errors in tokens, [batch, 2].
    """
    if len(outputs.shape) == 2:
        return outputs - ops.cast(spans, "float32")
    return ops.sum(ops.softmax(outputs) * compute_displacements(spans, outputs), axis=-1)


def compute_displacements(positions: Tensor, logits: Tensor) -> Tensor:
    """Compute `index - position` for each token index.

    Args:
        positions: Token indices, [...].
        logits: Provides the number of tokens, [..., tokens].

    Returns:
        Signed distances, float32, [..., tokens].
    """
    indices = ops.arange(ops.shape(logits)[-1], dtype="int32")
    return ops.cast(indices - ops.cast(positions, "int32")[..., None], "float32")


def negative_log_likelihood(positions: Tensor, logits: Tensor) -> Tensor:
    """Compute the cross entropy over the last axis of `logits`.

    Args:
        positions: True token indices, [...].
        logits: [..., tokens].

    Returns:
        -log p(position), [...].
    """
    labels = ops.one_hot(positions, ops.shape(logits)[-1])
    return -ops.sum(labels * ops.log_softmax(logits), axis=-1)


def start_and_end(values: Tensor) -> dict[str, Tensor]:
    """Split start and end losses into named terms.

    Args:
        values: The start loss and the end loss of each row, [batch, 2].

    Returns:
        The two columns as `loss_start` and `loss_end`, each [batch].
    """
    return {"loss_start": values[:, 0], "loss_end": values[:, 1]}
