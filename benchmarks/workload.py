"""The data on which every Full BiDAF implementation is timed."""

import math
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from benchmarks.harness import BenchmarkOptions
from qa_keras.arrays import Arrays
from qa_keras.config import Config
from qa_keras.datasets.answer_alignment import filter_training_examples
from qa_keras.datasets.example import Example
from qa_keras.datasets.subsets import select_fixed_subset
from qa_keras.preprocessing.batcher import QuestionWindow
from qa_keras.preprocessing.training_batches import TrainingBatchSampler
from qa_keras.preprocessing.word_batcher import WordBatcher
from qa_keras.text.corpus import Corpus
from qa_keras.text.vocabulary import Vocabulary
from qa_keras.text.word_vectors import read_vectors
from qa_keras.utils.cache import get_default_cache_directory

TRAINING_QUESTION_COUNT = 3200  # The size of one length-sorted pool of the batch sampler.


class Workload(NamedTuple):
    """Random dev questions with uncropped contexts. Weights trained on them are discarded."""

    config: Config
    vocabulary: Vocabulary
    examples: list[Example]

    @classmethod
    def from_options(cls, options: BenchmarkOptions) -> Workload:
        """Load the dev set and the word vectors that `options` names."""
        vectors = read_vectors(options.glove_path, get_default_cache_directory())
        config = Config.from_experiment("full_bidaff", embedding_size=vectors.size)
        examples = filter_training_examples(
            select_fixed_subset(options.load_dev_examples(), TRAINING_QUESTION_COUNT), Path("dev")
        )
        return cls(config, Vocabulary(vectors), examples)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The (question, context) pair of each example."""
        return [(example.question, example.context) for example in self.examples]

    def build_sampler(self) -> TrainingBatchSampler:
        """Build the sampler of training batches."""
        return TrainingBatchSampler(
            self.examples, Corpus.from_pairs(self.pairs), self.vocabulary, self.config
        )

    def generate_balanced_steps(self) -> Iterator[int]:
        """Yield steps that alternate short and long batches, to match an epoch's mean cost."""
        batches = self.build_sampler()
        steps = range(batches.steps_per_epoch)
        by_length = sorted(
            steps, key=lambda step: batches.get_batch(step).inputs["contexts"].shape[1]
        )
        for index in count():
            rank = math.floor((0.25 + index * 0.618) * len(steps) / 2) % (len(steps) // 2)
            yield from (by_length[rank], by_length[-1 - rank])

    def generate_expanded_batches(self, pairs: Sequence[tuple[str, str]]) -> Iterator[Arrays]:
        """Tokenize and batch questions for the other implementations.

        Args:
            pairs: (question, context) pairs.

        Yields:
            Length-sorted batches, in the format of `expand_batch`.
        """
        corpus, size = Corpus.from_pairs(pairs), self.config.batch_size
        batcher = WordBatcher(corpus, self.vocabulary, self.config)
        order = sorted(range(len(pairs)), key=lambda q: len(corpus.contexts[corpus.context_of[q]]))
        for start in range(0, len(order), size):
            rows = [
                QuestionWindow(q, 0, self.config.context_len) for q in order[start : start + size]
            ]
            yield expand_batch(batcher.build_batch(rows, self.config.question_len))

    def count_forward_flops(self) -> float:
        """Count the mean FLOPs of the LSTMs in one question's forward pass, without padding."""
        config, corpus = self.config, Corpus.from_pairs(self.pairs)
        hidden_size, word_size = config.hidden_size, config.embedding_size + config.char_filters
        context_length = np.mean([len(corpus.contexts[index]) for index in corpus.context_of])
        question_length = np.mean([len(tokens) for tokens in corpus.questions])
        input_sizes = [word_size, 8 * hidden_size, 2 * hidden_size, 2 * hidden_size]
        token_flops = [2 * 2 * 4 * hidden_size * (size + hidden_size) for size in input_sizes]
        return float(context_length * sum(token_flops) + question_length * token_flops[0])


def expand_batch(batch: Arrays) -> Arrays:
    """Undo the deduplication of words and contexts in a batch.

    Args:
        batch: A batch from `WordBatcher`.

    Returns:
        For the context and the question: vectors [batch, tokens, embedding_size], characters
        [batch, tokens, word_len] and a mask [batch, tokens].
    """
    texts = {"context": batch["contexts"][batch["context_of"]], "question": batch["questions"]}
    expanded: Arrays = {}
    for name, words in texts.items():
        expanded[f"{name}_vectors"] = batch["word_vectors"][words]
        expanded[f"{name}_characters"] = batch["word_characters"][words]
        expanded[f"{name}_mask"] = words > 0
    return expanded


class Implementation(Protocol):
    """A Full BiDAF that can be timed."""

    parameter_count: int

    def train(self, step: int) -> None:
        """Train on the workload's batch for `step`."""

    def predict(self, pairs: Sequence[tuple[str, str]]) -> Any:
        """Tokenize (question, context) `pairs`, and predict the span of each."""
