import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qa_keras import Config, Example, Reader
from qa_keras.inference.calibration import Calibration
from qa_keras.inference.decoding import decode
from qa_keras.inference.scorer import SpanLogits
from qa_keras.inference.span_boundaries import merge_literal_tokens
from qa_keras.text.literals import find_literals
from qa_keras.text.tokenization import find_covering_span, tokenize
from qa_keras.training.calibration import Calibrations, calibrate


class MarkupScorer:
    """Reads logits from the question, which is the context with markup.

    "[" and "]" give a start and an end logit of 10, and "{" and "}" of 9. Others are 0.
    """

    def score(self, pairs, progress=False):
        return [self._parse_markup(question) for question, _ in pairs]

    def _parse_markup(self, markup):
        offsets = tokenize(remove_markup(markup))[1]
        logits = np.zeros((2, len(offsets)), np.float32)
        for index, character in enumerate(markup):
            if character in "[]{}":
                row = int(character in "]}")
                offset = len(remove_markup(markup[:index])) - row
                token_index, _ = find_covering_span(offsets, offset, offset + 1)
                logits[row, token_index] = 10 if character in "[]" else 9
        return SpanLogits(offsets, logits)


def remove_markup(markup):
    return markup.translate(str.maketrans("", "", "[]{}"))


def answer_markup(markup, **settings):
    return Reader(MarkupScorer(), Config(**settings)).answer(markup, remove_markup(markup))


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("It fell to -[7 degrees] at night.", "-7 degrees"),
        ("The gap is .[5 mm] wide.", ".5 mm"),
        ("Write to ann_[lee@example].org.", "ann_lee@example.org"),
        (r"It is in C:\Program [Files]\App\app.exe.", r"C:\Program Files\App\app.exe"),
        ("Pass --[dry]-run first.", "--dry-run"),
        ("Call ([415]) 555-0132 today.", "(415) 555-0132"),
        ("It writes [to /var/log/app].log.", "/var/log/app.log"),
        ("Owner: [Ann}\n\n[Bo] left.", "Ann"),
        ("Open [notes].txt.", "notes.txt"),
        ("Owner: [Ann Lee}\n\nBo Park] left.", "Ann Lee"),
        ("Owner: [Ann Lee}\r\n \r\nBo Park] left.", "Ann Lee"),
        ("[Staff\u2029{Bo Park] left.", "Bo Park"),
        ("It opens [at noon}. It opens at noon].", "at noon"),
        ("It opens at [noon}. Yes, noon.]", "noon"),
        ("Ask [Dr. Ann Lee}. Only Ann Lee] knows.", "Dr. Ann Lee"),
        ("The code is [4417}, I repeat, 4417].", "4417"),
        ("It is in [the old mill, yes, in {the old mill].", "the old mill"),
        ("Price: [$5}\nPrice: $5]", "$5"),
        ("[Ann Lee}\nAnn Lee]\n", "Ann Lee"),
    ],
)
def test_fragment_is_replaced_by_whole_span(markup, expected):
    assert answer_markup(markup).text == expected


@pytest.mark.parametrize(
    "markup",
    [
        "It ran 1990-[1995].",
        "It takes [5]-10 days.",
        "It is 90 [km]/h.",
        "It ended.[Ann] left.",
        "The owner is [Ann}\nLee].",
        "The owner is [Ann}\r\nLee].",
        "She sang [New York}, {New York] twice.",
        "She sang [New York},\n{New York] twice.",
        "They flew to [Bora} {Bora].",
        "They flew to [Bora}\n{Bora].",
        "It runs [coast} to {coast].",
        "It is by [Jerome} K. {Jerome].",
        "It serves [Delhi} and New {Delhi].",
        "It serves [St. Louis} and {St. Paul].",
        "They are [names that were replaced by other names].",
    ],
)
def test_whole_span_is_unchanged(markup):
    assert answer_markup(markup).text == remove_markup(markup.split("[")[1].split("]")[0])


def test_literal_counts_as_one_token_and_keeps_its_probability():
    url = "https://example.org/" + "/".join("abcdefghijklmnopqrstuvwxyz")
    answer = answer_markup(f"See [{url}] today.", max_answer_len=1)
    assert (answer.text, answer.score) == (url, pytest.approx(1, abs=1e-3))


def test_merged_token_has_sum_of_probabilities():
    context = "at -5 now"
    probabilities = np.array([[0.1, 0.2, 0.3, 0.4], [0.4, 0.3, 0.1, 0.2]])
    merged = merge_literal_tokens(SpanLogits(tokenize(context)[1], np.log(probabilities)), context)
    assert merged.offsets.tolist() == [[0, 2], [3, 5], [6, 9]]
    np.testing.assert_allclose(np.exp(merged.logits), [[0.1, 0.5, 0.4], [0.4, 0.4, 0.2]])


@pytest.mark.parametrize("decoding", ["independent", "conditioned", "expected"])
def test_other_decodings_are_unrestricted(decoding):
    assert answer_markup("At -[7\n\nnow] it is.", decoding=decoding).text == "7\n\nnow"


@given(st.lists(st.sampled_from([*"-./@ \n5[]", "a", "Bo", "txt", ". ", "\n\n"]), max_size=30))
def test_top_answers_never_split_literal_or_cross_paragraph_break(parts):
    markup = "x " + "".join(parts) + " x"
    context = remove_markup(markup)
    for answer in Reader(MarkupScorer(), Config()).top_answers(markup, context, k=50):
        assert "\n\n" not in answer.text
        for start, end in find_literals(context):
            assert not start < answer.start < end
            assert not start < answer.end < end


@given(st.integers(1, 12), st.integers(0, 999))
def test_filtered_decoding_matches_brute_force(count, seed):
    rng = np.random.default_rng(seed)
    logits, paragraph_ids = rng.normal(size=(2, count)), (rng.random(count) < 0.3).cumsum()

    def is_valid(first, last):
        return paragraph_ids[first] == paragraph_ids[last]

    spans = [(i, j) for i in range(count) for j in range(i, count) if is_valid(i, j)]
    expected = []
    for first, last in sorted(spans, key=lambda span: -logits[0, span[0]] - logits[1, span[1]]):
        if all(last < i or first > j for i, j in expected):
            expected.append((first, last))
    assert [span[:2] for span in decode(logits, max_answer_len=20, is_valid=is_valid)] == expected


def test_calibration_is_fitted_to_whole_spans():
    prior = Calibrations(Calibration(0.1, 0.0, 0.0))
    markup = "It is -[7}\n\nnow]."
    examples = [Example(index, markup, remove_markup(markup), ["-7", "-7"]) for index in range(200)]
    config = Config(holdout=0.1)
    reader = Reader(MarkupScorer(), config, calibrate(MarkupScorer(), config, examples, prior).span)
    assert reader.answer(markup, remove_markup(markup)).score > 0.8
