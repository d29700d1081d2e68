"""Faster ways to compute `tensor @ kernel`, known only to the code that produced the tensor.

A shortcut is an attribute of one tensor object. Any operation on that tensor returns a new object
without the attribute, so a shortcut never applies to a modified value.
"""

from collections.abc import Callable

from keras import ops

from qa_keras.arrays import Tensor
from qa_keras.models.tracing import is_tensorflow_cpu

# (tensor, kernel) -> tensor @ kernel. Capturing the tensor instead would create a reference cycle.
type Shortcut = Callable[[Tensor, Tensor], Tensor]

_ATTRIBUTE = "_qa_keras_shortcut"


def attach_shortcut(tensor: Tensor, shortcut: Shortcut) -> Tensor:
    """Make `project_sequences` multiply `tensor` by calling `shortcut`.

    Args:
        tensor: [batch, tokens, size].
        shortcut: Computes `tensor @ kernel` from `(tensor, kernel)`. It is attached only with
            TensorFlow on a CPU.

    Returns:
        The same `tensor` object.
    """
    if is_tensorflow_cpu():  # The only consumer. Its tensors are immutable, unlike PyTorch's.
        setattr(tensor, _ATTRIBUTE, shortcut)
    return tensor


def has_shortcut(tensor: Tensor) -> bool:
    """Return whether a shortcut is attached to this tensor object.

    Args:
        tensor: Any tensor.

    Returns:
        True if `attach_shortcut` attached one. A tensor computed from it does not inherit it.
    """
    return hasattr(tensor, _ATTRIBUTE)


def project_sequences(sequences: Tensor, kernel: Tensor) -> Tensor:
    """Compute `sequences @ kernel`, using the shortcut attached to `sequences` if there is one.

    Args:
        sequences: [batch, tokens, size].
        kernel: [size, output size].

    Returns:
        [batch, tokens, output size].
    """
    return getattr(sequences, _ATTRIBUTE, _multiply_flattened)(sequences, kernel)


def _multiply_flattened(sequences: Tensor, kernel: Tensor) -> Tensor:
    """Compute one matrix product instead of one per row."""
    flat = ops.matmul(ops.reshape(sequences, (-1, sequences.shape[-1])), kernel)
    return ops.reshape(flat, (*ops.shape(sequences)[:2], kernel.shape[-1]))
