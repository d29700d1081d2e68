"""Maps between the words of a text and the tokens that a model reads for it."""

from typing import NamedTuple, Self

import numpy as np

from qa_keras.arrays import Bools, Floats, Ints
from qa_keras.text.tokenization import find_covering_span, find_word_boundaries

# Added to a logit that is copied to a position where no answer should start or end.
_LOGIT_PENALTY = np.float32(-30.0)


class Alignment(NamedTuple):
    """A word can have several tokens or none, and a token can overlap several words or none."""

    word_offsets: Ints  # [words, 2], in characters.
    word_indices: Ints  # [tokens]: the word with the token's first character, or else the next.
    token_indices: Ints  # [2, words]: the first and last overlapping token, or else a neighbor.
    has_tokens: Bools  # [words]: false if the tokenizer's normalizer deletes the whole word.

    @classmethod
    def from_offsets(cls, offsets: Ints) -> Self:
        """Align tokens that each lie within one word.

        Args:
            offsets: For each token, the character offsets of its word, [tokens, 2].

        Returns:
            The alignment.
        """
        is_first, is_last = find_word_boundaries(offsets)
        token_indices = np.array([is_first.nonzero()[0], is_last.nonzero()[0]])
        has_tokens = np.ones(token_indices.shape[1], bool)
        return cls(offsets[is_first], is_first.cumsum() - 1, token_indices, has_tokens)

    def find_token_span(self, start: int, end: int) -> tuple[int, int]:
        """Convert a character range to tokens.

        Args:
            start: The range's first character offset.
            end: The range's exclusive end offset.

        Returns:
            The first and the last token of the words that overlap the range.
        """
        first_word, last_word = find_covering_span(self.word_offsets, start, end)
        first = int(self.token_indices[0, first_word])
        return first, max(int(self.token_indices[1, last_word]), first)

    def to_word_logits(self, token_logits: Floats) -> Floats:
        """Give each word its first token's start logit and its last token's end logit.

        Args:
            token_logits: Start and end logits, [2, tokens].

        Returns:
            The words' logits, [2, words].
        """
        logits = np.take_along_axis(token_logits, self.token_indices, axis=1)
        logits[:, ~self.has_tokens] += _LOGIT_PENALTY
        return logits

    def to_token_logits(self, word_logits: Floats) -> Floats:
        """Invert `to_word_logits`. A token that bounds several words takes their maximum.

        Args:
            word_logits: Start and end logits, [2, words].

        Returns:
            The tokens' logits, [2, tokens].
        """
        logits = word_logits[:, self.word_indices] + _LOGIT_PENALTY
        for row, indices, values in zip(logits, self.token_indices, word_logits, strict=True):
            np.maximum.at(row, indices, values)
        return logits
