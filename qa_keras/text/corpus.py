"""Questions and contexts as arrays of word ids."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from qa_keras.arrays import Ints
from qa_keras.text.subword_alignment import Alignment
from qa_keras.text.tokenization import find_covering_span, normalize, tokenize
from qa_keras.utils.archives import Archive


@dataclass(frozen=True)
class Corpus:
    """Tokenized question-context pairs. Each distinct context is stored once."""

    words: list[str]  # Distinct and normalized, indexed by id. Id 0 is padding.
    contexts: list[Ints]
    offsets: list[Ints]  # For each context, [tokens, 2].
    questions: list[Ints]
    context_of: Ints  # For each question, the index of its context.
    # In a subword corpus, `words` repeats each word once for each of its subwords, a subword has
    # its word's offsets, and this maps each id to the subword's row in the embedding matrix.
    token_ids: Ints | None = None
    pairs: Sequence[tuple[str, str]] = ()  # The (question, context) texts. Archives omit them.
    alignments: Sequence[Alignment] = ()  # For each context, if a subword can span several words.

    @classmethod
    def from_pairs(cls, pairs: Iterable[tuple[str, str]]) -> Self:
        """Tokenize texts into words.

        Args:
            pairs: The (question, context) texts.

        Returns:
            A corpus whose question i is that of pair i.
        """
        word_ids, pairs = _WordIds(), list(pairs)
        context_indices: dict[str, int] = {}
        contexts: list[Ints] = []
        offsets, questions, context_of = [], [], []
        for question, context in pairs:
            if context not in context_indices:
                context_indices[context] = len(contexts)
                tokens, spans = tokenize(context)
                contexts.append(word_ids.encode_tokens(tokens))
                offsets.append(spans)
            context_of.append(context_indices[context])
            questions.append(word_ids.encode_tokens(tokenize(question)[0]))
        indices = np.array(context_of, np.int32)
        return cls(list(word_ids.words), contexts, offsets, questions, indices, pairs=pairs)

    def get_alignment(self, question_index: int) -> Alignment:
        """Return the alignment of words and tokens in a question's context.

        Args:
            question_index: The question's index in the corpus.

        Returns:
            The context's alignment. In a corpus of words, each word is one token.
        """
        context_index = int(self.context_of[question_index])
        if self.alignments:
            return self.alignments[context_index]
        return Alignment.from_offsets(self.offsets[context_index])

    def find_token_span(self, question_index: int, start: int, end: int) -> tuple[int, int]:
        """Convert a character range of a context to tokens.

        Args:
            question_index: The question whose context is meant.
            start: The range's first character offset.
            end: The range's exclusive end offset.

        Returns:
            The indices of the first and the last token.
        """
        if self.alignments:
            return self.get_alignment(question_index).find_token_span(start, end)
        return find_covering_span(self.offsets[self.context_of[question_index]], start, end)

    def to_archive(self) -> Archive:
        """Serialize a corpus of words, without its `pairs`."""
        return {"words": self.words}, {
            "contexts": np.concatenate(self.contexts),
            "offsets": np.concatenate(self.offsets),
            "context_bounds": np.cumsum([0, *map(len, self.contexts)]),
            "questions": np.concatenate(self.questions),
            "question_bounds": np.cumsum([0, *map(len, self.questions)]),
            "context_of": self.context_of,
        }

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        """Restore a corpus from an archive.

        Args:
            archive: The result of `to_archive`.

        Returns:
            The corpus of words, without its `pairs`.
        """
        header, arrays = archive

        def split_array(name: str, bounds_name: str) -> list[Ints]:
            return [
                arrays[name][start:end] for start, end in pairwise(arrays[bounds_name].tolist())
            ]

        return cls(
            header["words"],
            split_array("contexts", "context_bounds"),
            split_array("offsets", "context_bounds"),
            split_array("questions", "question_bounds"),
            arrays["context_of"],
        )


class _WordIds(dict[str, int]):
    """Maps tokens to the ids of their normalized forms, normalizing each token once."""

    def __init__(self) -> None:
        self.words = {"": 0}

    def __missing__(self, token: str) -> int:
        word_id = self[token] = self.words.setdefault(normalize(token), len(self.words))
        return word_id

    def encode_tokens(self, tokens: Sequence[str]) -> Ints:
        return np.fromiter(map(self.__getitem__, tokens), np.int32, len(tokens))
