"""Splits English text into sentences, and lists its function words."""

import re
from itertools import pairwise

FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        """
        a about after all also an and any are as at be been before being between but by can could
        did do does during for from had has have he her him his how i if in into is it its many me
        much my no not of on or our over s she should so some than that the their them then there
        these they this those to under us was we were what when where which while who whom whose
        why will with would you your
        """,
    )
)
PARAGRAPH_BREAK = re.compile(r"\n(?:[^\S\n]|>)*+\n|\r[ \t]*+\r(?!\n)|[\f\u2029]")

_TERMINATOR = re.compile(
    rf"(?P<mark>[.!?])[\"'\u2019\u201d)\]]*+\s++(?=\S)|(?:{PARAGRAPH_BREAK.pattern})\s*+"
)
_MAX_ABBREVIATION_LENGTH = 6
# An initial, or a word that usually precedes a name or a number.
_ABBREVIATION = re.compile(
    r"""(?<!\w)(?:[^\W\d_]
    | Mrs?|Ms|Dr|Prof|Rev|Fr|Gen|Col|Capt|Lt|Sgt|Maj|Gov|Sen|Rep|Hon|Jr|Sr|St|Mt|Ft|Ave|Rd
    | Inc|Ltd|Co|Corp|Bros|Dept|[Nn]os?|[Vv]ol|[Ff]ig|Op|pp|vs|ca|cf|al|approx|ext
    | Jan|Feb|Mar|Apr|Aug|Sept?|Oct|Nov|Dec
    )\Z""",
    re.VERBOSE,
)


def split_sentences(text: str) -> list[tuple[int, int]]:
    """Split a text at paragraph breaks and at sentence-final punctuation, in linear time.

    A period after an abbreviation, or before a lowercase letter, does not end a sentence.

    Args:
        text: Any string.

    Returns:
        The (start, end) character offsets of each sentence, with its trailing whitespace. They
        partition `text`.
    """
    starts = [0]
    for match in _TERMINATOR.finditer(text):
        start, end = match.span()
        if match["mark"] and not PARAGRAPH_BREAK.search(text, start, end):
            is_abbreviation = match["mark"] == "." and _ABBREVIATION.search(
                text, max(start - _MAX_ABBREVIATION_LENGTH, 0), start
            )
            if is_abbreviation or text[end].islower():
                continue
        if start > 0 and end < len(text):
            starts.append(end)
    return list(pairwise([*starts, len(text)]))
