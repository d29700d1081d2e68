from pathlib import Path

import pytest

from qa_keras import Reader
from qa_keras.config import Config
from qa_keras.inference.ngram import NgramScorer
from tests.helpers import DEV_PATH

CONTEXT = "The bridge opened in 1932. By 1950 it had carried 4 million cars on its six lanes."


@pytest.mark.parametrize(
    ("question", "context", "expected"),
    [
        ("When was the bridge opened?", CONTEXT, "1932"),
        ("How many cars had it carried by 1950?", CONTEXT, "4 million"),
        ("How many LANES are there?", CONTEXT, "six"),
        ("When?", "There is no number here.", ""),
        ("", CONTEXT, ""),
        ("When?", "", ""),
    ],
)
def test_selects_number_nearest_to_match(question, context, expected):
    answer = Reader(NgramScorer(), Config(model="ngram")).answer(question, context)
    assert (answer.text, answer.score) == (expected, None)


def test_metrics_are_equal_with_and_without_run(cli):
    untrained = cli("--mode=official_eval", "--experiment=ngram", f"--json_in_path={DEV_PATH}").json
    assert untrained.items() <= cli("--experiment=ngram", f"--dev_path={DEV_PATH}").json.items()
    assert not Path("data").exists()
    assert cli("--mode=show_examples", "--experiment=ngram", "--sample").out.count("QUESTION") == 10


def test_ngram_does_not_overwrite_trained_run(cli, run_copy):
    result = (run_copy / "result.json").read_bytes()
    assert "trained" in cli("--experiment=ngram", "--sample", f"--train_dir={run_copy}").error
    assert (run_copy / "result.json").read_bytes() == result
