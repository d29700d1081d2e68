"""The chunked paper's n-gram baseline: the number nearest to the longest question match."""

import functools
from collections.abc import Sequence

import numpy as np

from qa_keras.arrays import Ints
from qa_keras.inference.scorer import SpanLogits, make_one_hot_logits
from qa_keras.text.tokenization import fold, normalize, tokenize, tokenize_and_fold

_NUMBER_WORDS = frozenset(
    """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
    hundred thousand million billion trillion dozen hundreds thousands millions""".split()
)


class NgramScorer:
    """A `Scorer` without weights. Its candidates are the context's numbers not in the question."""

    def score(self, pairs: Sequence[tuple[str, str]], progress: bool = False) -> list[SpanLogits]:
        """Compute one-hot logits, or empty ones if there is no candidate. See `Scorer.score`."""
        # The questions of one context are usually consecutive.
        tokenize_context = functools.lru_cache(maxsize=1)(_tokenize_context)
        return [
            _score_pair(tokenize_and_fold(question), *tokenize_context(context))
            for question, context in pairs
        ]

    def contains_word(self, word: str) -> bool:
        """Return True, because matching needs no vocabulary."""
        return True


def _tokenize_context(context: str) -> tuple[list[str], Ints]:
    tokens, offsets = tokenize(context)
    return [fold(normalize(token)) for token in tokens], offsets


def _score_pair(question: list[str], context: list[str], offsets: Ints) -> SpanLogits:
    question_words = set(question)
    candidates = [
        index
        for index, word in enumerate(context)
        if _is_number(word) and word not in question_words
    ]
    if not question or not candidates:
        return SpanLogits(offsets[:0], np.empty((2, 0), np.float32))
    match_first, match_last = _find_longest_common_ngram(question, context)
    first = last = min(candidates, key=lambda index: max(match_first - index, index - match_last))
    while first > 0 and _is_number(context[first - 1]):  # "4 million" is one number.
        first -= 1
    while last + 1 < len(context) and _is_number(context[last + 1]):
        last += 1
    return SpanLogits(offsets, make_one_hot_logits(first, last, len(context)))


def _is_number(word: str) -> bool:
    return word[0].isdigit() or word in _NUMBER_WORDS


def _find_longest_common_ngram(question: list[str], context: list[str]) -> tuple[int, int]:
    """Return the n-gram's first and last index in `context`.

    Length is measured in characters, so that short stop words such as "of the" rank low.
    """
    indices_by_word: dict[str, list[int]] = {}
    for question_index, word in enumerate(question):
        indices_by_word.setdefault(word, []).append(question_index)
    best_span, best_length = (0, 0), 0
    # The (first context index, length) of the match that ends at each question index.
    matches: dict[int, tuple[int, int]] = {}
    for context_index, word in enumerate(context):
        previous_matches, matches = matches, {}
        for question_index in indices_by_word.get(word, ()):
            first, length = previous_matches.get(question_index - 1, (context_index, 0))
            length += len(word)
            matches[question_index] = first, length
            if length > best_length:
                best_span, best_length = (first, context_index), length
    return best_span
