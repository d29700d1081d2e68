"""A BERT-family encoder (Devlin et al. 2019) with a span head."""

from typing import Any

import keras
from keras import ops

from qa_keras.arrays import Tensor
from qa_keras.config import Config
from qa_keras.errors import ConfigError
from qa_keras.losses.serialization import PACKAGE
from qa_keras.models.base import QaModel
from qa_keras.models.layers.embedding import TokenEmbedder
from qa_keras.models.layers.heads import build_span_head
from qa_keras.models.layers.token_pruning import (
    ActiveTokens,
    TokenPruning,
    compute_distance_weights,
)
from qa_keras.models.layers.transformer_encoder import EncoderLayer, compute_key_bias
from qa_keras.models.outputs import AUXILIARY_LOGITS, SPAN_LOGITS
from qa_keras.preprocessing.subword_batcher import KEEP_FRACTIONS, PADDING, QUESTION


@keras.saving.register_keras_serializable(PACKAGE)
class Transformer(QaModel):
    """Encodes a question and a window together, optionally pruning tokens in the upper layers.

    A subclass can replace `span_head`, which maps hidden states, [tokens, size], to start and end
    logits, [tokens, 2], or override `call` and use `compute_hidden_states`.

    `no_answer_output` adds no weight: every head's no-answer logit is the constant 0.

    Args:
        config: A configuration that holds the encoder's sizes. `build_model` resolves them.
        encoder_initializer: The initializer of the encoder layers' kernels.
        **kwargs: Arguments of `keras.Model`.

    Raises:
        ConfigError: If `config` lacks the encoder's sizes.
    """

    family = "transformer"

    def __init__(
        self, config: Config, encoder_initializer: str = "glorot_uniform", **kwargs: Any
    ) -> None:
        if not config.max_positions:
            raise ConfigError("`config` lacks the encoder's sizes; use build_model(config)")
        super().__init__(config, **kwargs)
        dtype = self.dtype_policy.name
        self.embedder = TokenEmbedder(
            config.embedding_size,
            config.max_positions,
            output_size=config.hidden_size,
            match_features=config.match_features,
            norm_epsilon=config.norm_epsilon,
            dropout=config.dropout,
            dtype=dtype,
            name="embedder",
        )
        self.encoder_layers = [
            EncoderLayer(
                config.hidden_size,
                config.attention_heads,
                config.feed_forward_size,
                norm_epsilon=config.norm_epsilon,
                kernel_initializer=encoder_initializer,
                dtype=dtype,
                name=f"layer_{index}",
            )
            for index in range(config.transformer_layers)
        ]
        self.pruning_layers = {
            str(index): TokenPruning(config.narrow_share, dtype=dtype, name=f"narrowing_{index}")
            for index in config.pruned_layers
        }
        self.span_head = build_span_head()
        self.dropout = keras.layers.Dropout(config.dropout, dtype=dtype, name="dropout")

    def call(self, batch: dict[str, Tensor], training: bool = False) -> dict[str, Tensor]:
        """Compute the logits.

        Args:
            batch: The inputs, by name.
            training: Whether to apply dropout.

        Returns:
            `span_logits`, [batch, 2, tokens], and with token pruning `auxiliary_logits`,
            [batch, pruning steps, 2, tokens].
        """
        *auxiliary_logits, span_logits = self._encode(batch, training)[1]
        if not auxiliary_logits:
            return {SPAN_LOGITS: span_logits}
        return {SPAN_LOGITS: span_logits, AUXILIARY_LOGITS: ops.stack(auxiliary_logits, axis=1)}

    def compute_hidden_states(self, batch: dict[str, Tensor], training: bool = False) -> Tensor:
        """Compute the last encoder layer's output.

        Args:
            batch: The inputs, by name.
            training: Whether to apply dropout.

        Returns:
            [batch, tokens, hidden_size]. With token pruning, only the kept tokens, in no order.
        """
        tokens, _ = self._encode(batch, training)
        return ops.reshape(tokens.states, (*ops.shape(tokens.roles), self.config.hidden_size))

    def get_learning_rate_factors(self) -> dict[str, float]:
        """Return `layer_decay` to the power of the number of layers above each encoder weight."""
        if self.config.layer_decay == 1:
            return {}
        return {
            weight.path: self.config.layer_decay**depth
            for depth, layer in enumerate([*reversed(self.encoder_layers), self.embedder])
            for weight in layer.weights
        }

    def _encode(
        self, batch: dict[str, Tensor], training: bool
    ) -> tuple[ActiveTokens, list[Tensor]]:
        """Return the last layer's tokens, and the logits of each pruning step and of the end."""
        embedded = self.embedder(batch, training=training)
        tokens = ActiveTokens.from_embeddings(embedded, batch["roles"])
        length, flat_logits, all_logits = ops.shape(batch["roles"])[1], None, []
        distance_weights = compute_distance_weights(length) if self.pruning_layers else None

        def update_logits(head: keras.layers.Layer) -> Tensor:
            nonlocal flat_logits
            active_logits = head(tokens.states)
            if self.config.has_checkpoint_head:
                active_logits = _subtract_cls_logits(active_logits, tokens, batch)
            flat_logits = tokens.scatter_logits(flat_logits, active_logits)
            all_logits.append(ops.swapaxes(ops.reshape(flat_logits, (-1, length, 2)), 1, 2))
            return all_logits[-1]

        key_bias = compute_key_bias(ops.equal(tokens.roles, PADDING), embedded.dtype)
        dropout_masks = self._sample_dropout_masks(tokens.states, training)
        keep_fractions = batch.get(KEEP_FRACTIONS) if training else None
        for index, layer in enumerate(self.encoder_layers):
            if pruning := self.pruning_layers.get(str(index)):
                logits = update_logits(pruning)
                tokens = pruning.select_tokens(tokens, logits, distance_weights, keep_fractions)
                key_bias = compute_key_bias(ops.equal(tokens.roles, PADDING), embedded.dtype)
            states = layer(tokens.states, key_bias=key_bias, dropout_mask=dropout_masks[index])
            tokens = tokens._replace(states=states)
        update_logits(self.span_head)
        return tokens, all_logits

    def _sample_dropout_masks(self, states: Tensor, training: bool) -> list[Tensor | None]:
        """Return each layer's dropout mask. Sampling is slow, so all are offsets of one sample."""
        layer_count = len(self.encoder_layers)
        if not (training and self.dropout.rate):
            return [None] * layer_count
        shape = (ops.shape(states)[0] + 2 * layer_count, states.shape[-1])
        mask = self.dropout(ops.ones(shape, states.dtype), training=True)
        return [mask[2 * index :] for index in range(layer_count)]


def _subtract_cls_logits(logits: Tensor, tokens: ActiveTokens, batch: dict[str, Tensor]) -> Tensor:
    """Make `logits`, [batch * kept, 2], relative to those of each row's [CLS] token."""
    is_cls = ops.logical_and(ops.equal(batch["positions"], 0), ops.equal(batch["roles"], QUESTION))
    cls_mask = ops.take(ops.reshape(ops.cast(is_cls, "float32"), (-1,)), tokens.indices, axis=0)
    row_length = ops.shape(tokens.roles)[1]
    logits = ops.reshape(logits, (-1, row_length, 2))
    cls_logits = ops.sum(logits * ops.reshape(cls_mask, (-1, row_length, 1)), axis=1, keepdims=True)
    return ops.reshape(logits - cls_logits, (-1, 2))
