"""The base class of the layers that only combine other layers."""

from typing import Any

import keras


class CompositeLayer(keras.layers.Layer):
    """A layer whose sublayers each create their weights when they are first called."""

    def build(self, input_shape: Any) -> None:
        """Do nothing, so that Keras does not trace `call` once per level of nesting."""
