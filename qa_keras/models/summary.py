"""Finds the output shapes that `keras.Model.summary` shows."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from qa_keras.preprocessing.batcher import InputSpec


def record_output_shapes(model: keras.Model, input_spec: InputSpec) -> None:
    """Call each of a subclassed model's layers symbolically, with the shapes that it receives.

    Keras knows a layer's output shape only from such a call, as in a Functional model.

    Args:
        model: A built model.
        input_spec: The shape and dtype of each input. None is a size that varies.
    """
    calls: dict[keras.layers.Layer, Any] = {}

    def wrap_call(layer: keras.layers.Layer, call: Callable[..., Any]) -> Callable[..., Any]:
        def record_call(*args: Any, **kwargs: Any) -> Any:
            calls.setdefault(layer, keras.tree.map_structure(_to_symbolic, (args, kwargs)))
            return call(*args, **kwargs)

        return record_call

    for layer in model.layers:
        layer.call = wrap_call(layer, layer.call)
    try:
        inputs = {name: keras.KerasTensor(*spec) for name, spec in input_spec.items()}
        model.compute_output_spec(inputs, training=True)
    finally:
        for layer in model.layers:
            del layer.call
    for layer, (args, kwargs) in calls.items():
        layer(*args, **kwargs)


def _to_symbolic(value: Any) -> Any:
    if not ops.is_tensor(value):
        return value
    return keras.KerasTensor(tuple(value.shape), keras.backend.standardize_dtype(value.dtype))
