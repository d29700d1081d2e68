"""Reads the variables of a compiled model."""

from typing import Any

import keras

from qa_keras.arrays import Arrays
from qa_keras.storage.saved_reader import get_weights_by_path


def list_state_variables(model: keras.Model) -> list[Any]:
    """List the variables that a checkpoint stores.

    Args:
        model: A compiled model.

    Returns:
        The model's weights, then the optimizer's variables, which include the moving averages.
    """
    return [*model.weights, *model.optimizer.variables]


def get_averaged_weights(model: keras.Model) -> Arrays:
    """Copy the moving averages of a model's weights, leaving the model unchanged.

    Args:
        model: A compiled model.

    Returns:
        The averages by path, or the weights themselves if the optimizer has no averages yet.
    """
    current_weights = model.get_weights()
    try:
        if keras.ops.convert_to_numpy(model.optimizer.iterations):
            model.optimizer.finalize_variable_values(model.trainable_weights)
        return get_weights_by_path(model.weights)
    finally:
        model.set_weights(current_weights)
