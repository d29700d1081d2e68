"""The base class that converts questions and context windows to model inputs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qa_keras.arrays import Arrays, Ints
from qa_keras.config import Config
from qa_keras.text.corpus import Corpus
from qa_keras.text.features import TokenFeatures, assign_ids
from qa_keras.text.tokenization import fold
from qa_keras.text.vocabulary import Vocabulary

# The shape and the dtype of each array in a batch. None is a variable dimension.
InputSpec = dict[str, tuple[tuple[int | None, ...], str]]


class QuestionWindow(NamedTuple):
    """A question's index in the corpus, and the tokens [start, end) of its context."""

    question: int
    start: int
    end: int


class Batcher(ABC):
    """Builds the input batches of one model family from a corpus.

    Args:
        corpus: The tokenized questions and contexts.
        vocabulary: The model's vocabulary.
        config: The model's configuration.

    Attributes:
        corpus: The corpus in the tokens that the model reads: words or subwords.
        form_ids: For each entry of `corpus.words`, an id that ignores case and accents.
    """

    def __init__(self, corpus: Corpus, vocabulary: Vocabulary, config: Config) -> None:
        self.corpus, self.config = corpus, config
        self._vectors = vocabulary.vectors.matrix
        self._folded_words = [fold(word) for word in corpus.words]
        self.form_ids = assign_ids(self._folded_words)
        self._features = None
        if config.match_features:
            self._features = TokenFeatures(corpus.words, self._folded_words, self.form_ids)

    @staticmethod
    @abstractmethod
    def get_input_spec(config: Config) -> InputSpec:
        """Describe the arrays that `build_batch` returns.

        Args:
            config: The model's configuration.

        Returns:
            The shape and the dtype of each input, by name. None is a variable dimension.
        """

    @abstractmethod
    def build_batch(
        self, windows: Sequence[QuestionWindow], question_len: int | None = None
    ) -> Arrays:
        """Build one padded batch.

        Args:
            windows: The question and the context window of each row.
            question_len: The maximum number of question tokens, or None for the model's limit.

        Returns:
            The arrays that `get_input_spec` describes.
        """

    def get_crop_size(self, question_index: int) -> int:
        """Return the size of a cropped training window.

        Args:
            question_index: The question's index in the corpus.

        Returns:
            The number of context tokens, by default `config.crop_len`.
        """
        return self.config.crop_len

    def _get_window_tokens(self, window: QuestionWindow) -> Ints:
        context_index = int(self.corpus.context_of[window.question])
        return self.corpus.contexts[context_index][window.start : window.end]


def pad_sequences(sequences: Sequence[Ints]) -> Ints:
    """Stack sequences, padding them with trailing zeros.

    Args:
        sequences: One or more 1-D integer arrays.

    Returns:
        An int32 array, [sequences, maximum length].
    """
    padded = np.zeros((len(sequences), max(map(len, sequences))), np.int32)
    for row, sequence in zip(padded, sequences, strict=True):
        row[: len(sequence)] = sequence
    return padded
