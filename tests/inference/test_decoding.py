import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qa_keras.inference.decoding import compute_conditioned_marginals, decode
from tests.helpers import softmax

# The most probable end precedes the most probable start.
REVERSED = np.log([[0.3, 0.1, 0.5, 0.1], [0.1, 0.7, 0.05, 0.15]])


@given(st.integers(1, 14), st.integers(1, 16), st.integers(0, 999))
def test_joint_decoding_matches_brute_force(count, max_length, seed):
    logits = np.random.default_rng(seed).normal(size=(2, count))
    start, end = softmax(logits)
    spans = [(i, j) for i in range(count) for j in range(i, min(i + max_length, count))]
    expected = []
    for first, last in sorted(spans, key=lambda span: -start[span[0]] * end[span[1]]):
        if all(last < i or first > j for i, j, _ in expected):
            expected.append((first, last, start[first] * end[last]))
    np.testing.assert_allclose(list(decode(logits, max_answer_len=max_length)), expected)


@pytest.mark.parametrize(
    ("decoding", "span"),
    [("joint", (0, 1, 0.3 * 0.7)), ("conditioned", (2, 3, 0.5 * 0.75)), ("independent", None)],
)
def test_decodings_handle_end_before_start(decoding, span):
    assert next(decode(REVERSED, decoding, max_answer_len=20), None) == pytest.approx(span)


def test_independent_decoding_has_no_limit_on_length():
    logits = np.log([[0.7, 0.1, 0.1, 0.1], [0.1, 0.1, 0.2, 0.6]])
    spans = list(decode(logits, "independent", max_answer_len=1))
    np.testing.assert_allclose(spans, [(0, 3, 0.42)])


@pytest.mark.parametrize(
    ("probabilities", "span"),
    [
        ([[0.5, 1e-9, 0.5, 1e-9], [1e-9, 0.1, 0.2, 0.7]], (1, 3, None)),
        ([[1e-9, 1e-9, 0.9, 0.1], [0.9, 0.1, 1e-9, 1e-9]], (2, 2, None)),
    ],
)
def test_expected_decoding_gives_one_span_and_no_score(probabilities, span):
    assert list(decode(np.log(probabilities), "expected", max_answer_len=20)) == [span]


def test_conditioned_marginals_sum_over_starts():
    start, end = np.exp(REVERSED)
    expected = [sum(start[s] * end[e] / end[s:].sum() for s in range(e + 1)) for e in range(4)]
    np.testing.assert_allclose(np.exp(compute_conditioned_marginals(REVERSED)), [start, expected])


def test_all_spans_of_a_long_context_cover_each_token_once():
    logits = np.random.default_rng(0).normal(size=(2, 50_000))
    spans = list(decode(logits, max_answer_len=20))
    assert sorted(i for span in spans for i in range(span.first, span.last + 1)) == [*range(50_000)]
    assert (np.diff([span.probability for span in spans]) <= 0).all()


def test_tied_spans_are_ordered_by_start_and_then_by_length():
    spans = decode(np.zeros((2, 3)), max_answer_len=20)
    assert [span[:2] for span in spans] == [(0, 0), (1, 1), (2, 2)]


def test_suspended_decoder_releases_span_table():
    logits = np.zeros((2, 10_000))
    spans = decode(logits, max_answer_len=100)
    tracemalloc.start()
    try:
        next(spans)
        retained_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert retained_bytes < 5 * logits.nbytes  # The table is 50 times as large as the logits.
