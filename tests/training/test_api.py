"""`qa_keras.train`, called from Python with stock Keras callbacks."""

import csv
import json
import logging
import os
import random
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pytest

import qa_keras
from qa_keras import ConfigError, InvalidInputError
from qa_keras.models import build_model
from qa_keras.storage.run_directory import RunDirectory
from qa_keras.storage.saved_reader import read_reader
from qa_keras.training.callbacks import BudgetCallback, ValidationCallback
from tests.helpers import DEV, DEV_PATH, ROOT, TRAIN, TRAIN_PATH, run_process

EXAMPLES, VALIDATION_EXAMPLES = TRAIN[:24], DEV[:8]
STEPS_PER_EPOCH = 3
CONFIG = qa_keras.Config(
    hidden_size=4, embedding_size=4, learned_words=50, batch_size=8, dropout=0.0, num_epochs=2
)
NGRAM_CONFIG = qa_keras.Config(model="ngram")


def get_global_state():
    return dict(os.environ), random.getstate(), np.random.get_state()[1].tolist()


def train_with_callbacks(callbacks, output_directory="run", **overrides):
    return qa_keras.train(
        replace(CONFIG, **overrides),
        EXAMPLES,
        VALIDATION_EXAMPLES,
        output_directory=output_directory,
        callbacks=callbacks,
    )


def record_batch_logs(batch_logs):
    return keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: batch_logs.append(logs)
    )


@pytest.fixture(scope="module")
def threaded_run(tmp_path_factory):
    """A run in a worker thread, with the logger at the level that a host program leaves it."""
    directory, events, batch_logs = tmp_path_factory.mktemp("api"), [], []
    callbacks = [
        keras.callbacks.LambdaCallback(
            on_train_begin=lambda logs: events.append("begin"),
            on_epoch_begin=lambda epoch, logs: events.append(f"epoch {epoch}"),
            on_train_batch_begin=lambda batch, logs: events.append(batch),
            on_train_end=lambda logs: events.append("end"),
        ),
        record_batch_logs(batch_logs),
        keras.callbacks.CSVLogger(directory / "epochs.csv"),
    ]
    logger, initial_state = logging.getLogger("qa_keras"), get_global_state()
    initial_level = logger.level
    logger.setLevel(logging.WARNING)
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(train_with_callbacks, callbacks, directory / "run")
    logger.setLevel(initial_level)
    return SimpleNamespace(
        result=future.result(),
        events=events,
        batch_logs=batch_logs,
        csv_path=directory / "epochs.csv",
        global_states=(initial_state, get_global_state()),
    )


def test_result_matches_result_file_and_reader(threaded_run):
    result = threaded_run.result
    assert result.to_dict() == json.loads((result.output_directory / "result.json").read_text())
    assert (result.steps, result.examples) == (2 * STEPS_PER_EPOCH, 2 * len(EXAMPLES))
    metrics = qa_keras.evaluate(result.reader, VALIDATION_EXAMPLES)
    assert metrics == {"exact_match": result.exact_match, "f1": result.f1}


def test_callbacks_receive_events_in_order(threaded_run):
    assert threaded_run.events == ["begin", "epoch 0", 0, 1, 2, "epoch 1", 0, 1, 2, "end"]


def test_epoch_logs_have_mean_loss_and_validation_metrics(threaded_run):
    rows = list(csv.DictReader(threaded_run.csv_path.read_text().splitlines()))
    losses = np.reshape([logs["loss"] for logs in threaded_run.batch_logs], (2, STEPS_PER_EPOCH))
    assert [float(row["loss"]) for row in rows] == pytest.approx(losses.mean(axis=1))
    assert {"val_loss", "val_exact_match", "learning_rate"} <= rows[0].keys()
    assert max(float(row["val_f1"]) for row in rows) == pytest.approx(threaded_run.result.f1)


def test_train_leaves_environment_and_global_seeds_unchanged(threaded_run):
    initial_state, final_state = threaded_run.global_states
    assert final_state == initial_state


def test_log_file_has_progress_while_info_level_is_disabled(threaded_run):
    assert "step 6, dev/F1" in (threaded_run.result.output_directory / "log.txt").read_text()


def test_outputs_of_in_memory_examples_are_private(threaded_run):
    paths = [path for path in threaded_run.result.output_directory.rglob("[!.]*") if path.is_file()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600}


def test_finished_run_returns_its_result_without_training(threaded_run):
    callback = keras.callbacks.LambdaCallback(on_train_begin=lambda _: pytest.fail("trained"))
    result = train_with_callbacks([callback], threaded_run.result.output_directory)
    assert result == threaded_run.result


def test_fit_and_train_reach_the_same_weights(threaded_run):
    vocabulary = qa_keras.build_vocabulary(CONFIG, EXAMPLES)
    model = build_model(CONFIG)
    model.compile()
    history = model.fit(
        qa_keras.build_dataset(CONFIG, EXAMPLES, vocabulary),
        epochs=2,
        callbacks=[BudgetCallback(), ValidationCallback(VALIDATION_EXAMPLES, vocabulary)],
        verbose=0,
    )
    # `fit` ends by replacing the weights with their moving averages, as the best checkpoint has.
    result = threaded_run.result
    checkpoint = RunDirectory(result.output_directory).read_latest_checkpoint()
    for variable in model.optimizer.variables:
        expected = checkpoint.variables[variable.path]
        np.testing.assert_allclose(variable.numpy(), expected, atol=1e-6, err_msg=variable.path)
    assert result.best_step == result.steps
    expected_weights = read_reader(result.output_directory).weights
    for weight in model.weights:
        np.testing.assert_allclose(weight.numpy(), expected_weights[weight.path], atol=1e-6)
    assert history.history["val_f1"][-1] == pytest.approx(result.f1)


def test_early_stopping_finishes_an_unlimited_run_with_reduced_learning_rate():
    batch_logs = []
    callbacks = [  # No epoch after the first improves by `min_delta`.
        keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=1, min_delta=1e3),
        keras.callbacks.EarlyStopping("val_f1", min_delta=1e3, patience=2, mode="max"),
        record_batch_logs(batch_logs),
    ]
    result = train_with_callbacks(callbacks, num_epochs=0)
    learning_rates = [logs["learning_rate"] for logs in batch_logs]
    assert learning_rates == pytest.approx([0.001] * 6 + [0.0005] * 3)
    assert result.steps == RunDirectory(Path("run")).read_latest_checkpoint().progress.step == 9


def test_scheduler_replaces_schedule_and_stop_training_ends_mid_epoch():
    class StopAtStepFour(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.stop_training = int(self.model.optimizer.iterations) == 4

    batch_logs = []
    scheduler = keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / (epoch + 1))
    result = train_with_callbacks([scheduler, StopAtStepFour(), record_batch_logs(batch_logs)])
    assert [logs["learning_rate"] for logs in batch_logs] == pytest.approx([0.001] * 3 + [0.0005])
    assert result.steps == RunDirectory(Path("run")).read_latest_checkpoint().progress.step == 4


def test_holdout_is_the_default_validation_data():
    result = qa_keras.train(NGRAM_CONFIG, TRAIN, output_directory="run")
    assert result.reader.config.holdout == 0.1
    assert set(qa_keras.load_examples("run/dev.json")) < set(TRAIN)


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_outputs_are_no_more_readable_than_example_files(mode):
    path = Path("dev_copy.json")
    path.write_bytes(DEV_PATH.read_bytes())
    path.chmod(mode)
    previous_umask = os.umask(0o022)
    try:
        qa_keras.train(NGRAM_CONFIG, TRAIN_PATH, path, output_directory="run")
    finally:
        os.umask(previous_umask)
    assert stat.S_IMODE(Path("run/dev.json").stat().st_mode) == mode


def test_non_chief_worker_returns_ngram_result_and_writes_nothing(monkeypatch):
    expected = qa_keras.train(NGRAM_CONFIG, (), DEV, output_directory="chief")
    task = {"cluster": {"worker": ["a", "b"]}, "task": {"type": "worker", "index": 1}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(task))
    result = qa_keras.train(NGRAM_CONFIG, (), DEV, output_directory="worker")
    assert result.to_dict() == expected.to_dict()
    assert not Path("worker").exists()


@pytest.mark.parametrize(
    ("arguments", "error_type", "name"),
    [
        ({"config": "quick"}, ConfigError, "`config`"),
        ({"config": replace(CONFIG, holdout=0.2)}, ConfigError, "`holdout=0.2`"),
        ({"examples": [{"question": "?"}]}, InvalidInputError, "examples"),
        ({"examples": []}, InvalidInputError, "`examples`"),
        (
            {"validation_examples": [DEV[0]._replace(answers=None)]},
            InvalidInputError,
            "`validation_examples`",
        ),
        ({"callbacks": [print]}, ConfigError, "`callbacks`"),
        ({"output_directory": None}, qa_keras.QaError, "output_directory"),
    ],
)
def test_invalid_argument_is_rejected_before_any_write(arguments, error_type, name):
    defaults = {"config": CONFIG, "examples": EXAMPLES, "validation_examples": VALIDATION_EXAMPLES}
    with pytest.raises(error_type, match=name):
        qa_keras.train(**defaults | {"output_directory": "run"} | arguments)
    assert not Path("run").exists()


def test_conflicting_resume_is_rejected_before_tensorflow_is_imported(threaded_run):
    script = (
        "import sys, qa_keras\n"
        "try:\n"
        "    config = qa_keras.Config(learned_words=9)\n"
        "    qa_keras.train(config, *sys.argv[1:3], output_directory=sys.argv[3])\n"
        "except qa_keras.ConfigError as error:\n"
        "    print('`learned_words=50`' in str(error), 'tensorflow' in sys.modules)"
    )
    paths = TRAIN_PATH, DEV_PATH, threaded_run.result.output_directory
    assert run_process([sys.executable, "-c", script, *paths], cwd=ROOT).out == "True False\n"
