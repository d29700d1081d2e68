"""Abstaining, through the methods of `Reader`."""

import json
from dataclasses import replace

import numpy as np
import pytest

from qa_keras import Answer, ConfigError, Reader
from qa_keras.inference.calibration import Calibration
from qa_keras.inference.ensemble import EnsembleScorer
from qa_keras.inference.no_answer import NoAnswerCalibration
from tests.helpers import sigmoid
from tests.no_answer_helpers import CONFIG, WordScorer, build_reader

READER = build_reader()
WEAK_PROBABILITY = sigmoid(1)


def test_every_method_abstains_by_default():
    probability = pytest.approx(WEAK_PROBABILITY)
    assert READER.answer("q", "x weak") == Answer("", 0, 0, probability, None, probability)
    assert [a.text for a in READER.answer_all([("q", "weak"), ("q", "fair")])] == ["", "fair"]
    assert READER.top_answers("q", "x weak") == []
    assert READER.search("q", {"a": "weak", "b": "faint"}) == []


@pytest.mark.parametrize("options", [{"allow_no_answer": False}, {"no_answer_threshold": 0.8}])
def test_every_method_can_return_the_rejected_span(options):
    answer = READER.answer("q", "x weak", **options)
    assert json.loads(json.dumps(answer.to_dict())) == {
        "text": "weak",
        "start": 2,
        "end": 6,
        "score": pytest.approx(1 - WEAK_PROBABILITY),
        "source": None,
        "no_answer_probability": pytest.approx(WEAK_PROBABILITY),
    }
    assert READER.answer_all([("q", "x weak")], **options) == [answer]
    assert READER.top_answers("q", "x weak", 1, **options) == [answer]
    assert READER.search("q", {"a": "x weak"}, 1, **options) == [replace(answer, source="a")]


def test_call_overrides_the_readers_default():
    reader = build_reader(allow_no_answer=False)
    assert reader.answer("q", "weak").text == "weak"
    assert reader.answer("q", "weak", allow_no_answer=True).text == ""


def test_probability_equal_to_threshold_is_accepted():
    probability = READER.answer("q", "weak").no_answer_probability
    assert READER.answer("q", "weak", no_answer_threshold=probability).text == "weak"


def test_probability_does_not_fall_with_more_text_or_documents():
    long_answer = READER.answer("q", "weak " * 5000)
    assert long_answer.no_answer_probability == pytest.approx(WEAK_PROBABILITY)
    assert READER.search("q", {str(index): "weak" for index in range(200)}) == []


def test_search_drops_documents_without_an_answer():
    answers = READER.search("q", {"a": "weak", "b": "fair", "c": "strong", "d": ""})
    assert [answer.source for answer in answers] == ["c", "b"]


def test_calibrated_score_is_scaled_by_the_probability_of_an_answer():
    calibration = Calibration(0.5, 0.25, -2.0)
    plain_reader = Reader(WordScorer(), replace(CONFIG, no_answer_output=False), calibration)
    reader = build_reader(calibration=calibration, no_answer=NoAnswerCalibration(-1.0, 0.5, 0.9))
    expected = plain_reader.answer("q", "fair weak").score * (1 - sigmoid(-2 + 0.5))
    assert reader.answer("q", "fair weak").score == pytest.approx(expected)


@pytest.mark.parametrize("allow_no_answer", [True, False])
def test_empty_context_certainly_has_no_answer(allow_no_answer):
    answer = READER.answer("q", "", allow_no_answer=allow_no_answer)
    assert answer == Answer("", 0, 0, 1.0, None, 1.0)


@pytest.mark.parametrize("decoding", ["independent", "conditioned", "expected"])
def test_every_decoding_abstains(decoding):
    reader = Reader(WordScorer(), replace(CONFIG, decoding=decoding))
    assert [a.text for a in reader.answer_all([("q", "x weak"), ("q", "x fair")])] == ["", "fair"]


def test_reader_without_the_output_never_abstains_and_warns_once(caplog, monkeypatch):
    monkeypatch.setattr("qa_keras.reader.log.handlers", [caplog.handler])
    monkeypatch.setattr("qa_keras.reader.log.propagate", False)
    reader = Reader(WordScorer(), replace(CONFIG, no_answer_output=False))
    for _ in range(2):
        answer = reader.answer("q", "faint", allow_no_answer=True, no_answer_threshold=0)
    assert answer == Answer("faint", 0, 5, 1.0)
    assert reader.no_answer_threshold is None
    assert caplog.text.count("has no effect") == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("allow_no_answer", "false"),
        *(("no_answer_threshold", value) for value in (-0.1, 1.5, np.nan, "0.5", True)),
    ],
)
def test_invalid_option_is_rejected(name, value):
    with pytest.raises(ConfigError, match=f"^`{name}` must be"):
        READER.answer("q", "weak", **{name: value})
    with pytest.raises(ConfigError, match=f"^`{name}` must be"):
        Reader.load("absent", **{name: value})


@pytest.mark.parametrize(("indices", "mean_logit"), [([0], -1), ([0, 1], -1.5)])
def test_only_ensemble_members_with_the_output_decide(indices, mean_logit):
    members = [WordScorer(), WordScorer(shift=-1), WordScorer(shift=20)]
    reader = Reader(EnsembleScorer(members, [False, True, False], indices, 1), CONFIG)
    answer = reader.answer("q", "faint weak faint", allow_no_answer=False)
    assert answer.text == "weak"
    assert answer.no_answer_probability == pytest.approx(sigmoid(-mean_logit))
