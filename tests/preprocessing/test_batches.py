from collections import Counter

import numpy as np
import pytest

from qa_keras.config import Config
from qa_keras.datasets.splits import split_by_shuffle
from qa_keras.datasets.subsets import select_fixed_subset
from qa_keras.preprocessing.batcher import QuestionWindow
from qa_keras.preprocessing.model_families import get_input_spec
from qa_keras.preprocessing.training_batches import TrainingBatchSampler
from qa_keras.preprocessing.word_batcher import WordBatcher
from qa_keras.text.corpus import Corpus
from qa_keras.text.tokenization import tokenize
from qa_keras.text.vocabulary import Vocabulary
from qa_keras.text.word_vectors import WordVectors
from tests.helpers import TRAIN

VECTORS = WordVectors(["", "the", "cafe", "US", "us"], np.arange(10, dtype="float32").reshape(5, 2))


def decode_words(batch, words):
    rows = batch["word_characters"][words[words > 0]].astype("uint8")
    return [row.tobytes().rstrip(b"\0").decode() for row in rows]


def build_sampler(**settings):
    corpus = Corpus.from_pairs((example.question, example.context) for example in TRAIN)
    config = Config(embedding_size=2, word_len=30, batch_size=16, **settings)
    return TrainingBatchSampler(TRAIN, corpus, Vocabulary(VECTORS), config)


def test_batch_lists_each_word_and_window_once():
    corpus = Corpus.from_pairs(
        [("the cat", "The café the cat"), ("who", "The café the cat"), ("x", "cat")]
    )
    config = Config(embedding_size=2)
    batch = WordBatcher(corpus, Vocabulary(VECTORS), config).build_batch(
        [QuestionWindow(0, 0, 4), QuestionWindow(1, 0, 4), QuestionWindow(2, 0, 1)]
    )
    assert {name: array.dtype.name for name, array in batch.items()} == {
        name: dtype for name, (_, dtype) in get_input_spec(config).items()
    }
    assert batch["context_of"].tolist() == [0, 0, 1]
    assert [decode_words(batch, row) for row in batch["contexts"]] == [
        ["The", "café", "the", "cat"],
        ["cat"],
    ]
    assert len(batch["word_vectors"]) == 1 + len({"The", "café", "the", "cat", "who", "x"})
    np.testing.assert_array_equal(
        batch["word_vectors"][batch["contexts"][0]], VECTORS.matrix[[1, 2, 1, 0]]
    )


def test_vector_lookup_prefers_exact_case():
    assert [Vocabulary(VECTORS).get_vector_index(word) for word in ("US", "Us", "CAFÉ", "dog")] == [
        3,
        4,
        2,
        0,
    ]


def test_only_recurring_words_without_vectors_are_learned():
    corpus = Corpus.from_pairs([("Zork the zork once", "the blip zork blip")])
    assert Vocabulary(VECTORS).add_trainable_words(corpus, 5).learned_words == ["zork", "blip"]
    assert Vocabulary(VECTORS).add_trainable_words(corpus, 1).learned_words == ["zork"]


@pytest.mark.parametrize(
    ("settings", "cropped", "max_length"),
    [
        ({}, False, 60),
        ({"context_len": 12}, False, 12),
        ({"crop_len": 10}, True, 10),
        ({"group_questions": True}, False, 60),
    ],
)
def test_epoch_contains_each_question_once_with_its_answer(settings, cropped, max_length):
    sampler, seen = build_sampler(**settings), Counter()
    for step in range(sampler.steps_per_epoch, 2 * sampler.steps_per_epoch):
        batch, spans, _ = sampler.get_batch(step, cropped)
        assert batch["contexts"].shape[1] <= max_length
        for question, window, (first, last) in zip(
            batch["questions"], batch["context_of"], spans, strict=True
        ):
            answer = decode_words(batch, batch["contexts"][window][first : last + 1])
            seen[" ".join(decode_words(batch, question)), " ".join(answer)] += 1
    assert seen == Counter(
        (" ".join(tokenize(example.question)[0]), " ".join(tokenize(example.answers[0].text)[0]))
        for example in TRAIN
    )


def test_batch_depends_only_on_seed_and_step():
    sequential_sampler = build_sampler(crop_len=10)
    for step in range(12):
        last = sequential_sampler.get_batch(step, cropped=True)
    np.testing.assert_equal(last, build_sampler(crop_len=10).get_batch(11, cropped=True))
    assert (
        last[1].tolist()
        != build_sampler(crop_len=10, seed=1).get_batch(11, cropped=True)[1].tolist()
    )


def test_corpus_archive_round_trip():
    corpus = Corpus.from_pairs((example.question, example.context) for example in TRAIN)
    restored = Corpus.from_archive(corpus.to_archive())
    np.testing.assert_equal(vars(restored), vars(corpus) | {"pairs": ()})


@pytest.mark.parametrize(("fraction", "unit"), [(0.3, "title"), (0.1, "context")])
def test_legacy_split_keeps_articles_or_contexts_together(fraction, unit):
    training, validation = split_by_shuffle(TRAIN, fraction)
    assert sorted(training + validation) == sorted(TRAIN)
    assert fraction <= len(validation) / len(TRAIN) < 2 * fraction
    assert not {getattr(example, unit) for example in training} & {
        getattr(example, unit) for example in validation
    }


def test_evaluation_subset_is_fixed():
    assert len(select_fixed_subset(TRAIN, 20)) == 20
    assert select_fixed_subset(TRAIN, 20) == select_fixed_subset(TRAIN, 40)[:20] != TRAIN[:20]


def test_match_features_are_computed_within_each_pair():
    context = "Bell rings 12 BELLS ."
    corpus = Corpus.from_pairs([("Bell ringing", context), ("bells 12 x", context)])
    config = Config(embedding_size=2, match_features=True)
    batch = WordBatcher(corpus, Vocabulary(VECTORS), config).build_batch(
        [QuestionWindow(0, 0, 5), QuestionWindow(1, 0, 3)]
    )
    assert batch.keys() == get_input_spec(config).keys()

    def format_features(features):
        return [["".join(str(int(bit)) for bit in token) for token in row] for row in features]

    # The bits are in the order of FEATURES.
    assert format_features(batch["features_of_contexts"]) == [
        ["1111000", "0010000", "0000010", "0011100", "0000001"],
        ["0011000", "0000000", "1110010", "0000000", "0000000"],
    ]
    assert format_features(batch["features_of_questions"]) == [
        ["1111000", "0010000", "0000000"],
        ["0010000", "1110010", "0000000"],
    ]


@pytest.mark.parametrize("shard_count", [1, 2, 3, 20])
def test_shards_partition_the_batch(shard_count):
    sampler = build_sampler()
    shards = sampler.get_shards(1, True, range(shard_count), shard_count)
    weighted_shards = [shard for shard in shards if shard.weight]
    np.testing.assert_equal(
        np.concatenate([shard.spans for shard in weighted_shards]), sampler.get_batch(1, True).spans
    )
    assert [shard.weight for shard in weighted_shards] == pytest.approx(
        [len(shard.spans) / sampler.get_batch_size(1) for shard in weighted_shards]
    )
    assert all(len(shard.spans) for shard in shards)
