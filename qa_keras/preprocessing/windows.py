"""Splits a context that exceeds a model's input length into windows."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qa_keras.arrays import Ints

MAX_OVERLAP = 128  # Tokens.
# The weight of a question word's occurrence by its distance, for -12 to 12 tokens.
_OVERLAP_KERNEL = np.exp(np.abs(np.arange(-12, 13)) / -6)
_OVERLAP_EXPONENT = 2


class Window(NamedTuple):
    """A range of context tokens.

    The model reads tokens [start, end). Tokens [max_context_start, max_context_end) have more
    surrounding context here than in any other window, so their logits come from this one.
    """

    start: int
    end: int
    max_context_start: int
    max_context_end: int


def make_sliding_windows(token_count: int, window_size: int) -> list[Window]:
    """Cover a context with overlapping windows.

    Args:
        token_count: The context's length.
        window_size: The maximum number of tokens in a window.

    Returns:
        The windows, in order. Their maximum-context ranges partition the context.
    """
    if token_count <= window_size:
        return [Window(0, token_count, 0, token_count)]
    stride = window_size - min(MAX_OVERLAP, window_size // 2)
    starts = [*range(0, token_count - window_size, stride), token_count - window_size]
    midpoints = [(left + window_size + right) // 2 for left, right in pairwise(starts)]
    return [
        Window(start, start + window_size, *boundaries)
        for start, boundaries in zip(starts, pairwise([0, *midpoints, token_count]), strict=True)
    ]


def select_closest_window(windows: list[Window], context: Ints, question: Ints) -> Window:
    """Select the window that contains the most question tokens.

    Args:
        windows: The candidate windows.
        context: The ids of the context's tokens, [context tokens].
        question: The ids of the question's tokens, [question tokens].

    Returns:
        That window, with its maximum-context range extended to all of its tokens.
    """
    start, end, _, _ = max(
        windows, key=lambda window: np.isin(question, context[window.start : window.end]).sum()
    )
    return Window(start, end, start, end)


def sample_window_start(
    token_count: int, window_size: int, first: int, last: int, rng: np.random.Generator
) -> int:
    """Sample a training window that contains an answer, or as much of it as fits.

    Args:
        token_count: The context's length.
        window_size: The number of tokens in the window.
        first: The index of the answer's first token.
        last: The index of the answer's last token.
        rng: The random generator. It is not advanced if the whole context fits.

    Returns:
        The index of the window's first token.
    """
    if token_count <= window_size:
        return 0
    # Sampling ignores the context's bounds and then clips, so that the answer is not biased
    # toward the center of the window.
    start = int(rng.integers(min(last + 1 - window_size, first), first + 1))
    return min(max(start, 0), token_count - window_size)


def sample_negative_window_start(
    context: Ints, window_size: int, first: int, last: int, rng: np.random.Generator
) -> int | None:
    """Sample a training window that overlaps no occurrence of an answer's tokens.

    Args:
        context: The ids of the context's tokens, [tokens], of which there are over `window_size`.
        window_size: The number of tokens in the window.
        first: The index of the answer's first token.
        last: The index of the answer's last token.
        rng: The random generator.

    Returns:
        The index of the window's first token, or None if there is no such window.
    """
    answer = context[first : last + 1]
    is_occurrence = (np.lib.stride_tricks.sliding_window_view(context, len(answer)) == answer).all(
        1
    )
    is_valid = np.ones(len(context) - window_size + 1, bool)
    for start in np.flatnonzero(is_occurrence).tolist():
        is_valid[max(start + 1 - window_size, 0) : start + len(answer)] = False
    return int(rng.choice(np.flatnonzero(is_valid))) if is_valid.any() else None


def sample_plausible_position(context: Ints, question: Ints, rng: np.random.Generator) -> int:
    """Sample a position like an answer's: near the question's words, but not one of them.

    Windows of unanswerable questions are drawn around it. Uniformly drawn ones would contain fewer
    of the question's words than those around real answers, and so reveal the label.

    Args:
        context: The ids of the context's tokens, [tokens].
        question: The ids of the question's tokens, [question tokens].
        rng: The random generator.

    Returns:
        A token index.
    """
    matches = context[:, None] == np.unique(question)
    # A word that is frequent in the context, such as "the", says little about the position.
    weights = matches @ (1 / np.maximum(matches.sum(axis=0), 1))
    radius = len(_OVERLAP_KERNEL) // 2
    overlaps = np.convolve(weights, _OVERLAP_KERNEL)[radius:-radius]
    scores = np.where(weights > 0, 0, overlaps) ** _OVERLAP_EXPONENT + 1e-9
    return int(
        np.searchsorted(scores.cumsum(), rng.random() * scores.sum()).clip(max=len(scores) - 1)
    )
