"""Traces a model on TensorFlow once, for every batch size and length."""

import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import keras

from qa_keras.config import Config
from qa_keras.preprocessing.model_families import get_input_spec
from qa_keras.utils.hardware import cpu_has_bfloat16

log = logging.getLogger(__name__)

export_mode = ContextVar("export_mode", default=False)


@contextmanager
def enable_export_mode() -> Iterator[None]:
    """Make layers in this thread use operations that other runtimes support, not the fastest."""
    with export_mode.set(True):
        yield


@functools.cache
def is_tensorflow_cpu() -> bool:
    """Return whether Keras runs on TensorFlow with no visible GPU."""
    if keras.backend.backend() != "tensorflow":
        return False
    import tensorflow as tf

    return not tf.config.get_visible_devices("GPU")


def can_use_bfloat16() -> bool:
    """Return whether every compute device supports bfloat16, and log the fallback if not."""
    is_supported = cpu_has_bfloat16()
    if keras.backend.backend() == "tensorflow" and not is_tensorflow_cpu():
        import tensorflow as tf

        gpus = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
        is_supported = all(gpu.get("compute_capability", (0,)) >= (8,) for gpu in gpus)
    if not is_supported:
        log.info("Computing in float32: this processor has no bfloat16")
    return is_supported


def get_batch_signature(config: Config) -> dict[str, Any]:
    """Return the signature of a model's input batch.

    Args:
        config: The model's configuration.

    Returns:
        The `tf.TensorSpec` of each input, by name.
    """
    import tensorflow as tf

    return {name: tf.TensorSpec(*spec) for name, spec in get_input_spec(config).items()}


def trace_function(function: Callable[..., Any], config: Config) -> Any:
    """Wrap a function of one batch in a `tf.function` that is traced only once.

    Args:
        function: Takes a batch dict.
        config: Determines the batch's keys and shapes.

    Returns:
        The wrapped function, or `function` itself on another backend than TensorFlow.
    """
    if keras.backend.backend() != "tensorflow":
        return function
    import tensorflow as tf

    return tf.function(function, input_signature=[get_batch_signature(config)], autograph=False)
