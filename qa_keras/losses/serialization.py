"""Lets a `.keras` file name a user-defined subclass that Keras does not know."""

import keras

PACKAGE = "qa_keras"
CLASS_KEY = "class_reference"  # The entry of a Keras config that holds "module:Class".


def serialize_as_base_class(subclass: type, base_class: type) -> None:
    """Make Keras deserialize `subclass` through `base_class.from_config`.

    That method can then report missing user-defined code, where Keras would raise a `TypeError`.
    A subclass with its own `register_keras_serializable` decorator overrides this.

    Args:
        subclass: The class whose instances are saved under the name of `base_class`.
        base_class: The class that the name resolves to when loading.
    """
    register = keras.saving.register_keras_serializable(PACKAGE, base_class.__name__)
    register(subclass)
    register(base_class)
