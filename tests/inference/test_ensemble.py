import numpy as np
import pytest

from qa_keras import ConfigError, Reader, evaluate
from qa_keras.config import Config
from qa_keras.inference.ensemble import EnsembleScorer
from qa_keras.inference.scorer import SpanLogits
from tests.helpers import DEV, softmax

CONTEXT = "unknown cat"


class ConstantScorer:
    def __init__(self, offsets, probabilities):
        self.scores = SpanLogits(np.array(offsets), np.log(probabilities) + 5)

    def score(self, pairs, progress=False):
        return [self.scores for _ in pairs]


WORDS = ConstantScorer([(0, 7), (8, 11)], [[0.4, 0.6], [0.3, 0.7]])
SUBWORDS = ConstantScorer([(0, 2), (2, 7), (8, 11)], [[0.5, 0.4, 0.1], [0.1, 0.8, 0.1]])


@pytest.mark.parametrize("members", [(WORDS, SUBWORDS), (SUBWORDS, WORDS)])
def test_members_with_different_tokenizers_are_averaged_over_words(members):
    answer = Reader(EnsembleScorer(members, [False, False]), Config()).answer("q", CONTEXT)
    assert (answer.text, answer.score) == ("unknown", pytest.approx(0.65 * 0.6))


def test_conditioned_member_is_marginalized():
    (scores,) = EnsembleScorer([WORDS, WORDS], [True, False]).score([("q", CONTEXT)])
    assert softmax(scores.logits)[1, 0] == pytest.approx((0.4 * 0.3 + 0.3) / 2)


def test_ensemble_of_copies_matches_single_reader(cli, reader, trained_run, run_copy):
    pairs = [(e.question, e.context) for e in DEV] + [("", "empty")]
    ensemble_answers = Reader.load([trained_run, str(run_copy)]).answer_all(pairs)
    for actual, expected in zip(ensemble_answers, reader.answer_all(pairs), strict=True):
        assert (actual.text, actual.score) == (expected.text, pytest.approx(expected.score))
    result = cli("--mode=official_eval", "--sample", f"--ckpt_load_dir={trained_run},{run_copy}")
    assert "best_checkpoint + " in result.err
    assert result.json == pytest.approx(evaluate(reader, DEV))


def test_member_without_probabilities_is_rejected(cli, trained_run):
    assert cli("--experiment=ngram", "--sample", "--train_dir=ngram").status == 0
    with pytest.raises(ConfigError, match=r"ngram.*probabilities"):
        Reader.load([trained_run, "ngram"])
