import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from qa_keras.preprocessing.windows import MAX_OVERLAP, make_sliding_windows, sample_window_start


@given(st.integers(1, 3000), st.integers(2, 700))
def test_max_context_ranges_partition_tokens_with_margins(length, size):
    windows = make_sliding_windows(length, size)
    assert [t for w in windows for t in range(w.max_context_start, w.max_context_end)] == list(
        range(length)
    )
    margin = min(MAX_OVERLAP, size // 2) // 2
    for window in windows:
        assert window.end - window.start == min(size, length)
        assert window.start == 0 or window.max_context_start - window.start >= margin
        assert window.end == length or window.end - window.max_context_end >= margin


@given(st.data(), st.integers(1, 200), st.integers(1, 60), st.integers(0, 99))
def test_training_window_contains_as_much_of_answer_as_fits(data, length, size, seed):
    first = data.draw(st.integers(0, length - 1))
    last = data.draw(st.integers(first, length - 1))
    start = sample_window_start(length, size, first, last, np.random.default_rng(seed))
    assert 0 <= start <= max(length - size, 0)
    assert start <= first <= min(last, first + size - 1) < start + size
