"""Ranking and scoring answers across documents."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from qa_keras import InvalidInputError, Reader
from qa_keras.config import Config
from qa_keras.inference.calibration import Calibration
from qa_keras.inference.ensemble import EnsembleScorer
from qa_keras.inference.scorer import SpanLogits
from qa_keras.text.tokenization import tokenize
from tests.helpers import DEV


class NumberScorer:
    """Gives each token, which must be a number, its own value as both logits."""

    def score(self, pairs, progress=False):
        tokenized = [tokenize(context) for _, context in pairs]
        return [
            SpanLogits(offsets, np.array([[float(t) for t in tokens]] * 2))
            for tokens, offsets in tokenized
        ]


NUMBER_DOCUMENTS = {"weak": "1", "empty": "", "strong": "3 0 4", "middling": "2 0"}


SINGLE_TOKEN_CONFIG = Config(max_answer_len=1)


@pytest.mark.parametrize(
    "reader",
    [
        Reader(NumberScorer(), SINGLE_TOKEN_CONFIG),
        Reader(NumberScorer(), SINGLE_TOKEN_CONFIG, Calibration(1.0, 0.5, -2.0)),
        Reader(
            EnsembleScorer([NumberScorer(), NumberScorer()], [False, False]), SINGLE_TOKEN_CONFIG
        ),
    ],
)
def test_search_ranks_answers_by_logits_across_documents(reader):
    answers = reader.search("q", NUMBER_DOCUMENTS, k=4)
    assert [(a.source, a.text) for a in answers] == [
        ("strong", "4"),
        ("strong", "3"),
        ("middling", "2"),
        ("weak", "1"),
    ]
    assert all(NUMBER_DOCUMENTS[a.source][a.start : a.end] == a.text for a in answers)
    assert 1 > answers[0].score > answers[1].score > answers[2].score > answers[3].score > 0


def test_calibrated_score_matches_formula():
    answer = Reader(NumberScorer(), SINGLE_TOKEN_CONFIG, Calibration(0.5, 0.25, -2.0)).answer(
        "q", "2 1"
    )
    log_odds, log_partition = 4 - 2, math.log(math.exp(4) + math.exp(2))
    assert answer.score == pytest.approx(
        1 / (1 + math.exp(2 - 0.5 * log_odds - 0.25 * log_partition))
    )


def test_search_without_scores_selects_document_by_word_overlap():
    reader = Reader(NumberScorer(), Config(decoding="expected"))
    assert [(a.source, a.score) for a in reader.search("2", NUMBER_DOCUMENTS)] == [
        ("middling", None)
    ]


@pytest.mark.parametrize(
    ("value", "message"), [(["1"], "must be a mapping"), ({"a": 1}, r"^`documents\['a'\]` ")]
)
def test_search_rejects_invalid_documents(value, message):
    with pytest.raises(InvalidInputError, match=message):
        Reader(NumberScorer(), SINGLE_TOKEN_CONFIG).search("q", value)


def test_reader_is_thread_safe_from_first_call(transformer_run):
    reader, pairs = Reader.load(transformer_run), [(e.question, e.context) for e in DEV]
    with ThreadPoolExecutor(8) as pool:
        concurrent_answers = list(pool.map(lambda pair: reader.answer(*pair), pairs))
    assert concurrent_answers == [reader.answer(*pair) for pair in pairs]
