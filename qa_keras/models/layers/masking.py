"""Functions that mask and pad tensors."""

from keras import ops

from qa_keras.arrays import MASKED_LOGIT, Tensor


def mask_logits(logits: Tensor, mask: Tensor) -> Tensor:
    """Exclude positions from a softmax.

    Args:
        logits: A tensor of any shape.
        mask: A boolean tensor that broadcasts to the shape of `logits`.

    Returns:
        `logits`, with -1e9 wherever `mask` is False.
    """
    return ops.where(mask, logits, MASKED_LOGIT)


def stack_span_logits(start_logits: Tensor, end_logits: Tensor, mask: Tensor) -> Tensor:
    """Combine start and end logits into a model's `span_logits`.

    Args:
        start_logits: [batch, tokens].
        end_logits: [batch, tokens].
        mask: False at padding, [batch, tokens].

    Returns:
        Masked logits, [batch, 2, tokens].
    """
    return mask_logits(ops.stack([start_logits, end_logits], axis=1), mask[:, None, :])


def pad_to_length(sequences: Tensor, length: int) -> Tensor:
    """Pad the token axis with trailing zeros.

    Args:
        sequences: [batch, tokens, ...].
        length: The padded length, at least `tokens`.

    Returns:
        [batch, length, ...].
    """
    trailing_axes = [[0, 0]] * (len(sequences.shape) - 2)
    return ops.pad(sequences, [[0, 0], [0, length - ops.shape(sequences)[1]], *trailing_axes])
