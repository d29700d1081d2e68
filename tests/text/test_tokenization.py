import unicodedata
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qa_keras.text.tokenization import find_covering_span, fold, normalize, tokenize


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Who didn't pay $1,000.50?", "Who did n't pay $ 1,000.50 ?"),
        ("The U.S. navy's mid-1990s fleet.", "The U.S. navy 's mid - 1990s fleet ."),
        ("“It’s O’Shea”", "“ It ’s O ’ Shea ”"),
        ("  a\u00a0b\u200bc\r\nd\x1be", "a b c d e"),
        ("cafe\u0301 co\u00adop", "cafe\u0301 co\u00adop"),
        ("東京 is Москва हिन्दी", "東 京 is Москва हिन्दी"),
        ("hi👩‍👩‍👧!", "hi 👩‍👩‍👧 !"),
        ("x" * 10_000, "x" * 10_000),
        (" \u200b\ud800 ", ""),
    ],
    ids=range(9),
)
def test_tokenize_follows_glove_conventions(text, expected):
    assert " ".join(tokenize(text)[0]) == expected


@given(st.text() | st.text("an't’s.,19U \u200d\u0301\u00ad東"))
def test_tokens_are_ordered_and_cover_visible_characters(text):
    tokens, offsets = tokenize(text)
    assert tokens == [text[start:end] for start, end in offsets]
    assert all(normalize(token) for token in tokens)
    assert all(a <= b for a, b in pairwise(offsets.ravel()))
    covered = {index for start, end in offsets for index in range(start, end)}
    for index in set(range(len(text))) - covered:
        assert text[index].isspace() or unicodedata.category(text[index]) in ("Cc", "Cf", "Cs")


def test_normalize_and_fold_unify_unicode_variants():
    assert normalize("Cafe\u0301") == normalize("Caf\u00e9") == "Café"
    assert normalize("’s") == "'s"
    assert normalize("co\u00adop") == "coop"
    assert fold("Café") == "cafe"


@pytest.mark.parametrize(
    ("start", "end", "span"), [(4, 9, (1, 1)), (3, 10, (1, 1)), (5, 11, (1, 2)), (0, 13, (0, 2))]
)
def test_covering_span_includes_overlapping_tokens(start, end, span):
    assert find_covering_span(tokenize("the quick fox")[1], start, end) == span


FLAG = "\U0001f1fa\U0001f1f8"


@pytest.mark.parametrize(
    ("unit", "suffix", "is_one_token"),
    [("a\u00ad", "a", True), ("a\u200d\u200c", "a", True), ("1,", "1", True), (FLAG, "", False)],
    ids=["soft_hyphens", "joiners", "digit_groups", "flags"],
)
def test_long_unbroken_run_is_tokenized(unit, suffix, is_one_token):
    """With a quadratic pattern, each of these takes minutes."""
    text = unit * 200_000 + suffix
    assert tokenize(text)[0] == ([text] if is_one_token else [unit] * 200_000)


def test_trailing_joiners_and_an_unpaired_regional_indicator_are_split_off():
    text = f"a\u00adb\u00ad\u00ad {FLAG}\ufe0f{FLAG}{FLAG[0]}"
    assert tokenize(text)[0] == ["a\u00adb", f"{FLAG}\ufe0f", FLAG, FLAG[0]]
