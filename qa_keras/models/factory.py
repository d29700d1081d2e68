"""Creates the model that a configuration names."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import keras

from qa_keras.config import ATTENTION_LAYERS, MODELS, Config
from qa_keras.encoders.checkpoint import PretrainedEncoder, read_encoder
from qa_keras.errors import ConfigError, FileFormatError
from qa_keras.models.base import QaModel
from qa_keras.models.transformer import Transformer

_seed_lock = threading.RLock()


def build_model(config: Config, bfloat16: bool = False) -> QaModel:
    """Create a model and its weights, which depend only on `config`.

    For a transformer, this reads `config.encoder` and starts from its weights; `model.config` then
    has the encoder's sizes. Given such a resolved configuration, it reads nothing and leaves the
    encoder's kernels zero, for the caller to assign.

    Args:
        config: The architecture, the initializer and the seed.
        bfloat16: Whether to compute in bfloat16. The weights and the outputs stay float32.

    Returns:
        The model, built but not compiled.

    Raises:
        ConfigError: If `config.model` is the n-gram matcher, or names an unsuitable class.
        MissingDependencyError: If a user-defined model or attention layer is not imported.
        DownloadError: If the encoder can't be downloaded.
        FileFormatError: If the encoder is damaged or unsupported.
    """
    if not config.is_neural:
        raise ConfigError(f"`model={config.model}` has no neural network to build")
    model_class = MODELS.get_class(config.model, QaModel)
    encoder = read_encoder(config) if config.is_transformer and not config.max_positions else None
    arguments = {"dtype": "mixed_bfloat16" if bfloat16 else "float32"}
    if issubclass(model_class, Transformer):  # Random values would only be overwritten.
        arguments["encoder_initializer"] = "zeros"
    with _seed_initializers(config.seed):
        model: QaModel = model_class(encoder.config if encoder else config, **arguments)
        model.create_weights()
    if encoder:
        _assign_encoder_weights(model, encoder)
    return model


def register_model(name: str, model_class: type[QaModel]) -> None:
    """Make `Config(model=name)` select a user-defined model.

    Args:
        name: An identifier that no built-in model has.
        model_class: A subclass of `SpanModel` or `Transformer`.

    Raises:
        ConfigError: If either argument is invalid.
    """
    MODELS.register(name, model_class, QaModel)


def register_attention(name: str, layer_class: type[keras.layers.Layer]) -> None:
    """Make `Config(attention=name)` select a user-defined attention layer.

    Args:
        name: An identifier that no built-in attention layer has.
        layer_class: A layer with the same `call` signature and results as `DotProductAttention`.

    Raises:
        ConfigError: If either argument is invalid.
    """
    ATTENTION_LAYERS.register(name, layer_class, keras.layers.Layer)


@contextmanager
def _seed_initializers(seed: int) -> Iterator[None]:
    """Seed Python's generator, from which Keras seeds each initializer, and then restore it."""
    with _seed_lock:
        state = random.getstate()
        random.seed(seed)
        try:
            yield
        finally:
            random.setstate(state)


def _assign_encoder_weights(model: QaModel, encoder: PretrainedEncoder) -> None:
    """Assign the weights that `encoder` has; the heads keep their initial values."""
    for weight in model.weights:
        if (value := encoder.weights.get(weight.path)) is None:
            continue
        if value.shape != tuple(weight.shape):
            raise FileFormatError(
                f"{encoder.source}: weight {weight.path!r} has shape {value.shape}; "
                f"expected {tuple(weight.shape)}"
            )
        weight.assign(value)
