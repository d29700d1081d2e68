"""Classifies questions by their question word."""

from collections.abc import Sequence

# Saved models store an embedding for each category, in this order.
CATEGORIES = ("what", "who", "how many", "how", "when", "which", "where", "why", "other")
_QUESTION_WORDS = {word: word for word in CATEGORIES[:-1]} | {"whom": "who", "whose": "who"}


def classify_question(words: Sequence[str]) -> int:
    """Classify a question by its first question word.

    Args:
        words: The question's folded tokens.

    Returns:
        An index into `CATEGORIES`.
    """
    for word, next_word in zip(words, [*words[1:], ""], strict=False):
        if word == "how" and next_word in ("many", "much"):
            return CATEGORIES.index("how many")
        if word in _QUESTION_WORDS:
            return CATEGORIES.index(_QUESTION_WORDS[word])
    return CATEGORIES.index("other")
