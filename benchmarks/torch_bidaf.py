"""Full BiDAF in PyTorch, on length-sorted batches.

Its LSTMs also process the padding. Packing the rows would be exact, but loses the fused CPU kernel.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from benchmarks.workload import Workload, expand_batch
from qa_keras.arrays import MASKED_LOGIT, Arrays
from qa_keras.config import Config


class BidafModule(nn.Module):
    """Full BiDAF with the sizes of `config`."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        hidden, size = config.hidden_size, config.embedding_size + config.char_filters
        self.characters = nn.Embedding(256, config.char_embedding_size)
        self.convolution = nn.Conv1d(
            config.char_embedding_size, config.char_filters, config.char_filter_width
        )
        self.highways = nn.ModuleList(
            nn.Linear(size, 2 * size) for _ in range(config.highway_layers)
        )
        self.encoder, self.start_lstm_1, self.start_lstm_2, self.end_lstm = (
            nn.LSTM(inputs, hidden, batch_first=True, bidirectional=True)
            for inputs in (size, 8 * hidden, 2 * hidden, 2 * hidden)
        )
        self.similarity = nn.Parameter(torch.randn(3, 2 * hidden) / hidden)
        self.flow_projection = nn.Linear(8 * hidden, 2, bias=False)
        self.start, self.end = (nn.Linear(2 * hidden, 1, bias=False) for _ in range(2))
        self.dropout_rate = config.dropout

    def apply_dropout(self, sequence: Tensor) -> Tensor:
        """Apply one mask to all positions of `sequence`, which is cheaper than one per position."""
        if not self.training:
            return sequence
        return sequence * nn.functional.dropout(torch.ones_like(sequence[:, :1]), self.dropout_rate)

    def encode(self, vectors: Tensor, characters: Tensor) -> Tensor:
        """Encode word `vectors` and `characters` as [batch, tokens, 2 * hidden_size]."""
        responses = self.convolution(self.characters(characters.flatten(0, 1)).transpose(1, 2))
        words = torch.cat([vectors, responses.amax(-1).relu().unflatten(0, vectors.shape[:2])], -1)
        for highway in self.highways:
            gate, transformed = highway(words).chunk(2, -1)
            words = torch.lerp(words, transformed.relu(), gate.sigmoid())
        encoded: Tensor = self.encoder(self.apply_dropout(words))[0]
        return encoded

    def forward(self, arrays: Arrays) -> Tensor:
        """Compute the logits [batch, tokens, 2] of `arrays`, a result of `expand_batch`."""
        batch = {name: torch.from_numpy(array) for name, array in arrays.items()}
        context = self.encode(batch["context_vectors"], batch["context_characters"])
        question = self.encode(batch["question_vectors"], batch["question_characters"])
        context_weights, question_weights, product_weights = self.similarity
        scores = context @ (question * product_weights + context_weights).mT
        scores = scores + (question @ question_weights)[:, None]
        scores = scores.masked_fill(~batch["question_mask"][:, None], MASKED_LOGIT)
        attended = scores.softmax(-1) @ question
        padding = ~batch["context_mask"]
        summary = scores.amax(-1).masked_fill(padding, MASKED_LOGIT).softmax(-1)[:, None] @ context
        flow = self.apply_dropout(
            torch.cat([context, attended, context * attended, context * summary], -1)
        )
        start_states = self.apply_dropout(
            self.start_lstm_2(self.apply_dropout(self.start_lstm_1(flow)[0]))[0]
        )
        end_states = self.apply_dropout(self.end_lstm(start_states)[0])
        logits: Tensor = self.flow_projection(flow) + torch.cat(
            [self.start(start_states), self.end(end_states)], -1
        )
        return logits.masked_fill(padding[..., None], MASKED_LOGIT)


class TorchBidaf:
    """The PyTorch `Implementation`."""

    def __init__(self, workload: Workload) -> None:
        self._workload, self._batches = workload, workload.build_sampler()
        self._network = BidafModule(workload.config)
        self._optimizer = torch.optim.Adam(self._network.parameters(), fused=True)
        self.parameter_count = sum(weight.numel() for weight in self._network.parameters())

    def train(self, step: int) -> None:
        """See `Implementation.train`."""
        batch, spans, _ = self._batches.get_batch(step)
        logits = self._network.train()(expand_batch(batch))
        self._optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(logits, torch.from_numpy(spans).long()))
        nn.utils.clip_grad_norm_(
            self._network.parameters(), self._workload.config.max_gradient_norm
        )
        self._optimizer.step()

    def predict(self, pairs: Sequence[tuple[str, str]]) -> list[Tensor]:
        """See `Implementation.predict`."""
        with torch.inference_mode():
            batches = self._workload.generate_expanded_batches(pairs)
            return [self._network.eval()(batch).argmax(1) for batch in batches]
