"""The chunked reader of Prakash, Sriram and Ahluwalia (2017)."""

from typing import Any

import keras
from keras import ops

from qa_keras.arrays import Tensor
from qa_keras.config import Config
from qa_keras.losses.serialization import PACKAGE
from qa_keras.models.layers.heads import Decoder
from qa_keras.models.layers.masking import pad_to_length
from qa_keras.models.span_model import ReadResult, SpanModel


@keras.saving.register_keras_serializable(PACKAGE)
class Chunked(SpanModel):
    """The paper's Figure 6: a fixed-length window, encoded in independent chunks.

    Args:
        config: The architecture.
        **kwargs: Arguments of `keras.Model`.
    """

    family = "chunked"

    def __init__(self, config: Config, **kwargs: Any) -> None:
        super().__init__(config, **kwargs)
        dtype = self.dtype_policy.name
        self.question_encoder = self.build_rnn_stack(
            config.encoder_layers, "question_encoder", drop_input=False
        )
        self.attention = self.build_attention("dot_product")
        self.projection = keras.layers.Dense(config.hidden_size, dtype=dtype, name="blend")
        self.modeling = self.build_rnn_stack(config.modelling_layers, "modelling")
        self.decoder = Decoder(
            config.decoder_size,
            window_length=config.context_len if config.decoder == "flat" else None,
            activation=config.decoder_activation,
            normalization=config.normalization,
            predicts_positions=config.predicts_positions,
            dtype=dtype,
            name="decoder",
        )

    def encode_windows(self, embedded: Tensor, mask: Tensor, training: bool) -> Tensor:
        """Encode each chunk as a separate sequence. See `SpanModel.encode_windows`."""
        window_length = self.config.context_len
        chunk_length = window_length // self.config.chunks
        chunks = pad_to_length(embedded, window_length)
        chunks = ops.reshape(chunks, (-1, chunk_length, embedded.shape[-1]))
        chunk_mask = pad_to_length(ops.cast(mask, "int32"), window_length)
        chunk_mask = ops.reshape(chunk_mask, (-1, chunk_length)) > 0
        encoded = self.encoder(chunks, chunk_mask, training=training)
        encoded = ops.reshape(encoded, (-1, window_length, encoded.shape[-1]))
        return encoded[:, : ops.shape(mask)[1]]

    def encode_questions(self, embedded: Tensor, mask: Tensor, training: bool) -> Tensor:
        """Encode the questions with their own encoder. See `SpanModel.encode_questions`."""
        return self.question_encoder(embedded, mask, training=training)

    def read(self, batch: dict[str, Tensor], training: bool) -> tuple[Tensor, Tensor]:
        """Return the logits or the positions, and the attention weights. See `SpanModel.read`."""
        context, question, context_mask, question_mask, _ = self.encode(batch, training)
        attended, weights = self.attention(context, question, context_mask, question_mask)
        features = self.projection(ops.concatenate([attended, context], axis=-1))
        features = self.modeling(features, context_mask, training=training)
        return ReadResult(self.decoder(features, context_mask), weights, [features])
