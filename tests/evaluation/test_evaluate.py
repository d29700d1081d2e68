import pytest

from qa_keras import Config, ConfigError, Example, InvalidInputError, Reader, evaluate
from qa_keras.inference.ngram import NgramScorer

READER = Reader(NgramScorer(), Config(model="ngram"))
EXACT = Example("exact", "When?", "In May 1932.", ["1932"])
PARTIAL = Example("partial", "When?", "In May 1932.", ["May 1932"])
UNLABELED = Example("unlabeled", "When?", "In May 1932.")


def test_evaluate_averages_over_labeled_examples(caplog):
    metrics = evaluate(READER, iter([EXACT, PARTIAL, UNLABELED]))
    assert metrics == pytest.approx({"exact_match": 50, "f1": 250 / 3})
    assert "1 unlabeled" in caplog.text


@pytest.mark.parametrize(
    ("examples", "cause"),
    [
        ([], "empty"),
        ([UNLABELED], "reference answers"),
        ([EXACT, EXACT], "duplicate id 'exact'"),
        ("dev.json", "load_examples"),
        ([("When?", "In 1932.")], "expected an Example"),
    ],
)
def test_evaluate_rejects_invalid_examples(examples, cause):
    with pytest.raises(InvalidInputError, match=f"`examples`.*{cause}"):
        evaluate(READER, examples)


def test_evaluate_rejects_invalid_reader():
    with pytest.raises(ConfigError, match="`reader`"):
        evaluate("run", [EXACT])
