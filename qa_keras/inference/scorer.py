"""The `Scorer` protocol, and the logits that every kind of reader produces before decoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from qa_keras.arrays import MASKED_LOGIT, Floats, Ints
from qa_keras.text.subword_alignment import Alignment


@dataclass(frozen=True, eq=False)
class SpanLogits:
    """The logits of a whole context. It has zero tokens if no answer is possible.

    Attributes:
        offsets: The start and end character offset of each token, [tokens, 2].
        logits: Each token's logit for starting and for ending the answer, [2, tokens]. With
            `no_answer_output`, each is relative to its window's no-answer logit.
    """

    offsets: Ints
    logits: Floats


class Scorer(Protocol):
    """Computes span logits from text."""

    def score(self, pairs: Sequence[tuple[str, str]], progress: bool = False) -> list[SpanLogits]:
        """Compute the logits of every word of each context.

        Args:
            pairs: The (question, context) texts.
            progress: Whether to show a progress bar on a terminal.

        Returns:
            The logits of each pair, in order.
        """
        ...

    def contains_word(self, word: str) -> bool:
        """Return whether a word is in the vocabulary.

        Args:
            word: A token, as `normalize` returns it.

        Returns:
            False if the scorer treats `word` as unknown.
        """
        ...


def make_one_hot_logits(first: int, last: int, token_count: int) -> Floats:
    """Represent the prediction of a reader that outputs one span and no distribution.

    Args:
        first: The index of the span's first token.
        last: The index of the span's last token.
        token_count: The context's length.

    Returns:
        Logits that are 0 at the span's ends and masked elsewhere, [2, token_count].
    """
    logits = np.full((2, token_count), MASKED_LOGIT, np.float32)
    logits[0, first] = logits[1, last] = 0
    return logits


def merge_subword_logits(subword_logits: SpanLogits, alignment: Alignment) -> SpanLogits:
    """Give each word the start logit of its first subword and the end logit of its last.

    Args:
        subword_logits: The logits of a context's subwords.
        alignment: The alignment of that context's words and subwords.

    Returns:
        The logits of the context's words.
    """
    if not len(subword_logits.offsets):
        return subword_logits
    return SpanLogits(alignment.word_offsets, alignment.to_word_logits(subword_logits.logits))
