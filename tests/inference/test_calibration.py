import signal
from pathlib import Path

import numpy as np
import pytest

from qa_keras import Reader
from qa_keras.config import Config
from qa_keras.datasets.example import Example, ReferenceAnswer
from qa_keras.datasets.loading import load_examples
from qa_keras.evaluation.calibration_error import Reliability
from qa_keras.evaluation.prediction_details import PredictionDetails
from qa_keras.inference.calibration import Calibration
from qa_keras.inference.decoding import compute_log_partition, log_softmax
from qa_keras.inference.scorer import SpanLogits
from qa_keras.storage.run_directory import DETAILS_FILE
from qa_keras.storage.saved_reader import read_reader
from qa_keras.text.tokenization import tokenize
from qa_keras.training.calibration import calibrate
from tests.helpers import DEV_PATH, TRAIN_PATH, sigmoid
from tests.training.step_hooks import call_after_step


def test_log_partition_sums_over_valid_spans():
    logits = np.random.default_rng(0).normal(size=(2, 9)) * 5
    spans = [logits[0, i] + logits[1, j] for i in range(9) for j in range(i, min(i + 3, 9))]
    assert compute_log_partition(logits, 3) == pytest.approx(np.logaddexp.reduce(spans))


@pytest.fixture
def observations():
    rng, weights = np.random.default_rng(0), np.ones(20_000)
    features = np.column_stack([rng.normal(0, 2, 20_000), rng.normal(10, 3, 20_000), weights])
    return features, rng.random(20_000) < sigmoid(features @ [0.7, 0.3, -3]), weights


def test_fit_recovers_coefficients(observations):
    assert Calibration.fit(*observations) == pytest.approx((0.7, 0.3, -3), rel=0.06)


def test_fit_returns_none_for_negative_slope(observations):
    features, targets, weights = observations
    assert Calibration.fit(features, ~targets, weights) is None


def test_expected_error_weights_bins_by_count():
    reliability = Reliability.from_scores([1.0, 0.9, 0.95, 0.2], [True, True, False, False])
    assert reliability.expected_error == pytest.approx(0.75 * (0.95 - 2 / 3) + 0.25 * 0.2)


class OverconfidentScorer:
    """Selects the first word by the question's margin, with lower logits in another context."""

    def score(self, pairs, progress=False):
        scores = []
        for question, context in pairs:
            index, margin = question.split()
            shift = 5 if context.endswith(f" {index}") else 0
            logits = log_softmax(np.array([[float(margin), 0, -9]] * 2)) + shift
            scores.append(SpanLogits(tokenize(context)[1], logits))
        return scores


def test_calibration_reduces_error_and_lowers_mismatched_scores():
    rng, examples = np.random.default_rng(0), []
    for index, margin in enumerate(rng.uniform(0, 6, 2000)):
        reference = ReferenceAnswer(
            f"x{index}" if rng.random() < sigmoid(margin / 4) else f"y{index}", 0
        )
        examples.append(
            Example(str(index), f"{index} {margin}", f"x{index} y{index} {index}", (reference,))
        )
    config = Config(holdout=0.1, max_answer_len=1)
    calibrated = Reader(
        OverconfidentScorer(), config, calibrate(OverconfidentScorer(), config, examples).span
    )

    def compute_error(reader):
        answers = reader.answer_all((example.question, example.context) for example in examples)
        is_correct = [
            answer.text in example.references
            for answer, example in zip(answers, examples, strict=True)
        ]
        return Reliability.from_scores(
            [answer.score for answer in answers], is_correct
        ).expected_error

    assert (
        compute_error(calibrated)
        < 0.05
        < 0.1
        < compute_error(Reader(OverconfidentScorer(), config))
    )
    assert calibrated.answer("1 3", "x y 2").score < 0.2 < calibrated.answer("1 3", "x y 1").score
    assert not any(calibrate(OverconfidentScorer(), config, []))


def test_holdout_run_reports_scores_of_saved_calibration(transformer_run, reader):
    loaded, example = Reader.load(transformer_run), load_examples(transformer_run / "dev.json")[0]
    uncalibrated = Reader(loaded.scorer, loaded.config).answer(example.question, example.context)
    assert loaded.answer(example.question, example.context).score != uncalibrated.score
    assert loaded.answer(example.question, example.context).score == pytest.approx(
        PredictionDetails.read(transformer_run / DETAILS_FILE).scores[example.id], abs=1e-4
    )
    assert Reader.load(transformer_run, decoding="independent").calibration is None
    assert reader.calibration is None


@pytest.mark.parametrize(("count", "expected_bias"), [(3, -3.0), (20_000, -1.0)])
def test_prior_influence_decreases_with_sample_size(count, expected_bias):
    rng, ones = np.random.default_rng(0), np.ones(count)
    features = np.column_stack([rng.normal(0, 2, count), rng.normal(10, 3, count), ones])
    targets = sigmoid(features @ [0.7, 0.3, -1])
    fitted = Calibration.fit(features, targets, ones, Calibration(0.7, 0.3, -3.0))
    assert fitted == pytest.approx((0.7, 0.3, expected_bias), abs=0.1)


@pytest.mark.parametrize("case", ["holdout", "failed_fit", "dev_file"])
def test_fine_tuning_on_few_questions_stays_calibrated(cli, monkeypatch, transformer_run, case):
    prior = read_reader(transformer_run).calibration
    flags = [f"--init_from={transformer_run}", f"--train_path={DEV_PATH}", "--train_dir=run"]
    flags += ["--max_steps=2", *([f"--dev_path={TRAIN_PATH}"] if case == "dev_file" else [])]
    if case == "failed_fit":
        monkeypatch.setattr(Calibration, "fit", lambda *_: None)
    if case == "holdout":
        call_after_step(monkeypatch, 1, lambda _: signal.raise_signal(signal.SIGINT))
        assert cli(*flags).status == 130
        assert read_reader(Path("run")).calibration == prior
    assert cli(*flags).status == 0
    calibration = read_reader(Path("run")).calibration
    assert calibration == pytest.approx(prior, abs=0.3)
    assert (calibration != prior) == (case == "holdout")
