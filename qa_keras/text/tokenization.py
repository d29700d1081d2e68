"""Splits text into words as GloVe's corpus was tokenized, with character offsets."""

import unicodedata
from itertools import chain

import numpy as np
import regex

from qa_keras.arrays import Bools, Ints

_LETTER = r"[[\p{L}\p{N}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}]]"
_JOINER = r"[\u00ad\u200c\u200d\u2060]"  # Soft hyphens and joiners, which can occur in a word.
_GRAPHEME_EXTENSION = r"[\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}]"
_INVISIBLE_OR_SPACE = r"[\s\p{Cc}\p{Cf}\p{Cs}]"
# Two constructs take quadratic time in the regex library, and are avoided: a repeated group with a
# possessive quantifier in it, and \X on a flag, which counts all regional indicators before it.
_TOKEN = regex.compile(
    rf"""
    (?=[^ ]) (?: [A-Za-z]++(?=[ ,])                   # Shortcuts, for spaces and plain words.
    | (?:[A-Za-z]\.){{2,}}                            # U.S.
    | \d++(?:[.,:]\d+)+                               # 1,000.5
    | (?:[nN]['\u2019][tT] | ['\u2019](?i:s|re|ve|ll|d|m)) (?!{_LETTER})
    | [A-Za-z]+(?=[nN]['\u2019][tT](?!{_LETTER}))     # The "did" of "didn't".
    | {_LETTER}++(?:{_JOINER}[{_LETTER}{_JOINER}]*(?<!{_JOINER}))?
    | \p{{Regional_Indicator}}{{1,2}}{_GRAPHEME_EXTENSION}*  # A flag.
    | (?!{_INVISIBLE_OR_SPACE})\X                     # Any other visible character, or emoji.
    )
    """,
    regex.VERBOSE | regex.VERSION1,
)
_INVISIBLE = regex.compile(r"\p{Cf}")
_MARKS = regex.compile(r"\p{M}")
_TO_ASCII_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2212", "''\"\"--")


def tokenize(text: str) -> tuple[list[str], Ints]:
    """Split a text into words and punctuation.

    Args:
        text: Any string.

    Returns:
        The tokens, and their (start, end) character offsets in `text`, [tokens, 2].
    """
    spans = [match.span() for match in _TOKEN.finditer(text)]
    offsets = np.fromiter(chain.from_iterable(spans), np.int32, 2 * len(spans)).reshape(-1, 2)
    return [text[start:end] for start, end in spans], offsets


def has_tokens(text: str) -> bool:
    """Return whether `text` contains at least one token.

    Args:
        text: Any string.

    Returns:
        False if `tokenize` would return no tokens.
    """
    return _TOKEN.search(text) is not None


def normalize(token: str) -> str:
    """Normalize a token's Unicode representation. Case is preserved.

    Args:
        token: A token from `tokenize`.

    Returns:
        `token` in NFKC, with ASCII quotes and no format characters.
    """
    if token.isascii():
        return token
    return unicodedata.normalize("NFKC", _INVISIBLE.sub("", token)).translate(_TO_ASCII_PUNCTUATION)


def fold(word: str) -> str:
    """Convert a word to the form that ignores case and accents.

    Args:
        word: A token, as `normalize` returns it.

    Returns:
        `word` in lowercase and without accents, or unchanged if it has only combining marks.
    """
    if word.isascii():
        return word.lower()
    return _MARKS.sub("", unicodedata.normalize("NFD", word.lower())) or word


def tokenize_and_fold(text: str) -> list[str]:
    """Tokenize `text`, and apply `normalize` and `fold` to each token.

    Args:
        text: Any string.

    Returns:
        The folded tokens, in order.
    """
    return [fold(normalize(token)) for token in tokenize(text)[0]]


def find_covering_span(offsets: Ints, start: int, end: int) -> tuple[int, int]:
    """Convert a character range to tokens.

    Args:
        offsets: The tokens' character offsets, [tokens, 2].
        start: The range's first character offset.
        end: The range's exclusive end offset.

    Returns:
        The first and the last token that overlap the range, or else the nearest token.
    """
    first = min(int(offsets[:, 1].searchsorted(start, side="right")), len(offsets) - 1)
    return first, max(int(offsets[:, 0].searchsorted(end)) - 1, first)


def find_word_boundaries(offsets: Ints) -> Bools:
    """Find the subwords that start and end words.

    Args:
        offsets: For each subword, the character offsets of its word, [subwords, 2].

    Returns:
        Whether each subword starts a word, and whether it ends one, [2, subwords].
    """
    boundaries = np.ones((2, len(offsets)), bool)
    boundaries[0, 1:] = boundaries[1, :-1] = offsets[1:, 0] != offsets[:-1, 0]
    return boundaries
