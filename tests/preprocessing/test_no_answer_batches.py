from dataclasses import replace

import numpy as np
import pytest

from qa_keras.config import Config
from qa_keras.datasets.answer_alignment import filter_training_examples
from qa_keras.datasets.example import Example
from qa_keras.errors import InvalidInputError
from qa_keras.preprocessing.training_batches import TrainingBatchSampler
from qa_keras.preprocessing.windows import sample_negative_window_start, sample_plausible_position
from qa_keras.text.corpus import Corpus
from qa_keras.text.vocabulary import Vocabulary
from qa_keras.text.word_vectors import WordVectors

CONFIG = Config(no_answer_output=True, context_len=20, crop_len=8, temperature=2.0)
CONTEXT = " ".join(f"word{index}" for index in range(60))
ANSWERABLE = Example("answerable", "word4 ?", CONTEXT, [("word5", CONTEXT.index("word5"))])
UNANSWERABLE = Example("unanswerable", "word40 ?", CONTEXT, ())
UNLABELED = Example("unlabeled", "word20 ?", CONTEXT)


def build_sampler(examples, config=CONFIG, *teacher_arguments):
    corpus = Corpus.from_pairs((example.question, example.context) for example in examples)
    vocabulary = Vocabulary(WordVectors.empty(config.embedding_size))
    return TrainingBatchSampler(examples, corpus, vocabulary, config, *teacher_arguments)


def test_filter_keeps_requested_kinds_of_example():
    examples = [ANSWERABLE, UNANSWERABLE, UNLABELED, Example("blank", "word1 ?", " ", ())]
    assert filter_training_examples(examples, "file") == [ANSWERABLE]
    assert filter_training_examples(examples, "file", True, True) == examples[:3]
    with pytest.raises(InvalidInputError, match="too few usable"):
        filter_training_examples([UNANSWERABLE], "file", keep_unanswerable=True)


@pytest.mark.parametrize(
    ("changes", "has_negatives"),
    [({}, True), ({"no_answer_output": False}, False), ({"context_len": 60}, False)],
)
def test_only_long_contexts_give_windows_without_their_answer(changes, has_negatives):
    sampler = build_sampler([ANSWERABLE], replace(CONFIG, **changes))
    starts = np.array([sampler.get_batch(step, cropped=True).spans[0, 0] for step in range(60)])
    assert (0.15 < np.mean(starts == -1) < 0.5) if has_negatives else (starts >= 0).all()


def test_negative_window_overlaps_no_occurrence_of_answer():
    context, rng = np.array([1, 2, 3, 4, 5, 6, 1, 2, 7, 1, 8]), np.random.default_rng(0)
    assert {sample_negative_window_start(context, 3, 0, 1, rng) for _ in range(50)} == {2, 3, 8}
    assert sample_negative_window_start(context, 5, 0, 1, rng) is None


def test_plausible_position_is_near_question_words():
    context, rng = np.arange(1, 101), np.random.default_rng(0)
    positions = np.array(
        [sample_plausible_position(context, context[70:72], rng) for _ in range(50)]
    )
    assert (abs(positions - 70) < 14).all()
    assert not np.isin(positions, [70, 71]).any()
    assert 0 <= sample_plausible_position(context[:3], np.array([500]), rng) < 3


@pytest.mark.parametrize(
    ("example", "teacher_has_output", "span", "expected"),
    [
        (ANSWERABLE, True, 5, 1),
        (UNANSWERABLE, True, -1, 0.25),
        (UNLABELED, True, -2, 0.25),
        (UNANSWERABLE, False, -1, 0),
        (UNLABELED, False, -2, -1),
    ],
)
def test_answer_probability_combines_label_and_teacher(example, teacher_has_output, span, expected):
    logits = np.full((2, 60), -100, np.float32)
    logits[:, 30] = 2 * np.log(1 / 3)
    sampler = build_sampler(
        [example], replace(CONFIG, context_len=60), [logits], teacher_has_output
    )
    labels = sampler.get_batch(0).labels
    assert labels["spans"].tolist() == [[span, span]]
    np.testing.assert_allclose(labels["answer_probabilities"], [[expected] * 2], rtol=1e-5)


def test_unlabeled_window_contains_teacher_answer():
    logits = np.zeros((2, 60), np.float32)
    logits[:, 50] = 9
    sampler = build_sampler([UNLABELED], CONFIG, [logits])
    for step in range(10):
        assert sampler.get_batch(step, cropped=True).labels["teacher_logits"].max() == 9
