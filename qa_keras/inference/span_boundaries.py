"""Restricts joint decoding to whole spans: no partial literal, paragraph break or repetition."""

import functools
import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qa_keras.arrays import MASKED_LOGIT, Ints
from qa_keras.inference.decoding import SpanFilter, decode
from qa_keras.inference.scorer import SpanLogits
from qa_keras.text.literals import find_literals
from qa_keras.text.sentences import FUNCTION_WORDS, PARAGRAPH_BREAK, split_sentences

# These bound the cache's memory. A longer context takes the network far longer than the search.
_CACHE_SIZE, _MAX_CACHED_CONTEXT_LENGTH = 256, 20_000
_find_cached_literals = functools.lru_cache(_CACHE_SIZE)(find_literals)

_LOCATION = re.compile(
    r"\w@|[/\\][^\W\d]"
)  # Distinguishes a path or an address from other literals.
_PREPOSITIONS = frozenset({"at", "from", "in", "into", "on", "to", "under"})
# A span that crosses a paragraph break keeps its start, unless its last part is this much better.
_FIRST_PART_LOGIT_MARGIN = 3.0

# Within a sentence, a name or an idiom may repeat fewer words than the first limit, with fewer
# than the second between the copies: "New York, New York", "Ford Madox Ford", "coast to coast".
_MIN_REPEATED_WORD_COUNT, _MIN_GAP_WORD_COUNT = 4, 2
_CONJUNCTIONS = frozenset({"and", "or", "versus"})  # Not counted: "Delhi and New Delhi".
# Within a sentence, one copy alone must also have a logit within this margin of the span's.
_COPY_LOGIT_MARGIN = 4.0


class _Word(NamedTuple):
    text: str  # Case-folded.
    token_index: int
    start: int
    end: int


def adjust_span_logits(span_logits: SpanLogits, context: str, max_answer_len: int) -> SpanLogits:
    """Move probability from fragments to whole spans.

    Args:
        span_logits: The logits of the tokens of `context`.
        context: The passage.
        max_answer_len: The maximum number of tokens in a span.

    Returns:
        The tokens and logits to decode, with the filter of `build_span_filter`.
    """
    merged = merge_literal_tokens(span_logits, context)
    return _move_end_before_paragraph_break(merged, context, max_answer_len)


def merge_literal_tokens(span_logits: SpanLogits, context: str) -> SpanLogits:
    """Merge the tokens of each literal, such as a URL, into one token.

    The merged token has the sum of their start probabilities and of their end probabilities, and
    counts once toward `max_answer_len`. A path or an address also takes the start probability of
    a preposition before it.

    Args:
        span_logits: The logits of the tokens of `context`.
        context: The passage.

    Returns:
        The merged tokens' offsets and logits; `span_logits` itself if there is nothing to merge.
    """
    offsets = span_logits.offsets
    is_cacheable = len(context) <= _MAX_CACHED_CONTEXT_LENGTH
    literals = (_find_cached_literals if is_cacheable else find_literals)(context)
    if not literals or not len(offsets):
        return span_logits
    literal_offsets: Ints = np.array(literals)
    starts, ends = literal_offsets[:, 0], literal_offsets[:, 1]
    is_first = np.ones(len(offsets), bool)
    first_indices: Ints = offsets[:, 1].searchsorted(starts, side="right")
    for first, stop in zip(first_indices, offsets[:, 0].searchsorted(ends), strict=True):
        is_first[first + 1 : stop] = False
    if is_first.all():
        return span_logits
    firsts = is_first.nonzero()[0]
    merged_offsets = np.stack([offsets[firsts, 0], np.maximum.reduceat(offsets[:, 1], firsts)], 1)
    logits = np.logaddexp.reduceat(span_logits.logits, firsts, axis=1)
    for index, literal in zip(firsts.searchsorted(first_indices).tolist(), literals, strict=True):
        if 0 < index < len(firsts) and _LOCATION.search(context, *literal):
            preceding_text = context[merged_offsets[index - 1, 0] : literal[0]]
            if preceding_text.rstrip(" ").lower() in _PREPOSITIONS:
                logits[0, index - 1 : index + 1] = (
                    MASKED_LOGIT,
                    np.logaddexp(*logits[0, index - 1 : index + 1]),
                )
    return SpanLogits(merged_offsets, logits)


def _move_end_before_paragraph_break(
    span_logits: SpanLogits, context: str, max_answer_len: int
) -> SpanLogits:
    """If the best span crosses a break, give its end logit to the best end before the break.

    A network that does not see whitespace reads the next paragraph as the answer's continuation.
    """
    offsets, logits = span_logits.offsets, span_logits.logits
    if not len(offsets) or not PARAGRAPH_BREAK.search(context):
        return span_logits
    first, last, _ = next(decode(logits, max_answer_len=max_answer_len), (0, 0, None))
    matches = PARAGRAPH_BREAK.finditer(context, offsets[first, 0], offsets[last, 1])
    breaks = offsets[:, 0].searchsorted([match.start() for match in matches])
    if not len(breaks) or not first < breaks[0] <= breaks[-1] <= last:
        return span_logits
    end = first + int(logits[1, first : breaks[0]].argmax())
    first_part_logit = logits[0, first] + logits[1, end]
    last_part_logit = logits[0, breaks[-1] : last + 1].max() + logits[1, last]
    if last_part_logit > first_part_logit + _FIRST_PART_LOGIT_MARGIN:
        return span_logits
    logits = logits.copy()
    logits[1, [end, last]] = logits[1, [last, end]]
    return SpanLogits(offsets, logits)


def build_span_filter(span_logits: SpanLogits, context: str) -> SpanFilter:
    """Build the `is_valid` argument of `decode`.

    Args:
        span_logits: The result of `adjust_span_logits`.
        context: The passage.

    Returns:
        A predicate that rejects a span that crosses a paragraph break or runs into a copy of
        itself, as a span from one occurrence's start to the next one's end does.
    """
    return functools.partial(_is_valid_span, span_logits, context)


def _is_valid_span(span_logits: SpanLogits, context: str, first: int, last: int) -> bool:
    offsets = span_logits.offsets[first : last + 1].tolist()
    if first < last and PARAGRAPH_BREAK.search(context, offsets[0][0], offsets[-1][1]):
        return False
    words = [
        _Word(context[start:end].casefold(), token_index, start, end)
        for token_index, (start, end) in enumerate(offsets, first)
        if end - start > 1 or context[start:end].isalnum()
    ]
    content_words = [word for word in words if word.text not in FUNCTION_WORDS]
    if len({word.text for word in content_words}) == len(content_words):
        return True
    words = words[words.index(content_words[0]) :]
    if _repeats_across_sentences(words, context):
        return False
    length = _find_repeated_prefix_length(words, context)
    if not length:
        return True
    start_logits, end_logits = span_logits.logits
    first_copy, second_copy = words[:length], words[-length:]
    # The second copy may start with the same number of function words as the span.
    second_first = second_copy[0].token_index - (first_copy[0].token_index - first)
    copy_logit_difference = max(
        end_logits[first_copy[-1].token_index] - end_logits[last],
        start_logits[second_first : second_copy[0].token_index + 1].max() - start_logits[first],
    )
    return bool(copy_logit_difference < -_COPY_LOGIT_MARGIN)


def _repeats_across_sentences(words: list[_Word], context: str) -> bool:
    """Return whether the first word, or the last two content words, recur in another sentence."""
    offset = words[0].start
    sentences = split_sentences(context[offset : words[-1].end])
    later_texts = [word.text for word in words if word.start - offset >= sentences[0][1]]
    earlier_texts = [word.text for word in words if word.start - offset < sentences[-1][0]]
    last_bigram = words[-2].text, words[-1].text
    return words[0].text in later_texts or (
        FUNCTION_WORDS.isdisjoint(last_bigram) and last_bigram in pairwise(earlier_texts)
    )


def _find_repeated_prefix_length(words: list[_Word], context: str) -> int:
    """Return the number of first words that `words` also ends with; 0 for a name or an idiom."""
    texts = [word.text for word in words]
    for length in range(len(texts) // 2, 0, -1):
        if texts[0] != texts[-length] or texts[:length] != texts[-length:]:
            continue
        gap_word_count = sum(text not in _CONJUNCTIONS for text in texts[length:-length])
        if length >= _MIN_REPEATED_WORD_COUNT or gap_word_count >= _MIN_GAP_WORD_COUNT:
            return length
        # Two rows of a form or a list, as opposed to a name that a line break wraps.
        gap = context[words[length - 1].end : words[-length].start]
        start, end = words[0].start, words[-1].end
        fills_lines = context[start - 1 : start] in "\n" and context[end : end + 1] in "\r\n"
        return length if "\n" in gap and (":" in gap or fills_lines) else 0
    return 0
