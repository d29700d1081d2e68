import shutil
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import qa_keras
from qa_keras.arrays import MASKED_LOGIT
from qa_keras.datasets.labels import TEACHER_LOGITS
from qa_keras.losses.distillation import compute_kl_divergence
from qa_keras.preprocessing.training_batches import TrainingBatchSampler
from qa_keras.storage.saved_reader import read_reader
from qa_keras.text.tokenization import find_covering_span, tokenize
from qa_keras.training.distillation import Teacher
from tests.helpers import TINY, TRAIN, prepare_training_data, softmax


def test_distillation_loss_is_kl_divergence_over_unmasked_tokens():
    teacher, student = np.random.default_rng(0).normal(size=(2, 3, 2, 5)).astype("float32")
    teacher_probabilities, student_probabilities = softmax(teacher / 2), softmax(student / 2)
    padded_student = np.pad(student, [(0, 0), (0, 0), (0, 4)], constant_values=MASKED_LOGIT)
    expected = 4 * (
        teacher_probabilities * np.log(teacher_probabilities / student_probabilities)
    ).sum(axis=(1, 2))
    np.testing.assert_allclose(
        compute_kl_divergence(teacher, padded_student, 2.0), expected, rtol=1e-4
    )


@pytest.mark.parametrize("cropped", [False, True])
def test_word_logits_align_with_labeled_subwords(transformer_run, tmp_path, cropped):
    saved = read_reader(transformer_run)
    teacher_logits = []
    for example in TRAIN:
        offsets, (text, start) = tokenize(example.context)[1], example.answers[0]
        logits = np.zeros((2, len(offsets)), np.float32)
        logits[[0, 1], find_covering_span(offsets, start, start + len(text))] = 9
        teacher_logits.append(logits)
    data = prepare_training_data(saved.config, TRAIN, tmp_path, saved.vocabulary)
    batches = TrainingBatchSampler(
        TRAIN, data.corpus, data.vocabulary, saved.config, teacher_logits
    )
    for step in range(4):
        _, labels, _ = batches.get_batch(step, cropped)
        is_in_window = (
            labels[TEACHER_LOGITS].max(axis=-1) == 9
        )  # An answer may be longer than a cropped window.
        assert is_in_window.mean() > 0.9
        np.testing.assert_array_equal(
            labels[TEACHER_LOGITS].argmax(axis=-1)[is_in_window], labels["spans"][is_in_window]
        )


def test_distillation_reduces_loss_and_caches_teacher_logits(cli, transformer_run, monkeypatch):
    shutil.copytree(transformer_run, "teacher")
    flags = [*TINY, "--teacher=teacher", "--teacher_weight=1", "--train_dir=run"]
    flags.append("--learning_rate=0.02")
    assert cli(*flags, "--max_steps=30").status == 0
    events = EventAccumulator("run").Reload().Scalars("QAModel/loss/loss_teacher")
    losses = [event.value for event in events]
    assert np.mean(losses[-5:]) < 0.8 * np.mean(losses[:5])
    monkeypatch.setattr(Teacher, "_compute_logits", lambda *_: pytest.fail("cache miss"))
    assert cli(*flags, "--max_steps=31").json["steps"] == 31
    shutil.copytree("run/best_checkpoint", "teacher/best_checkpoint", dirs_exist_ok=True)
    assert "other weights in its --teacher" in cli(*flags).error


def test_dataset_labels_include_teacher_logits(transformer_run):
    config = qa_keras.Config(learned_words=50, batch_size=4, teacher=str(transformer_run))
    vocabulary = qa_keras.build_vocabulary(config, TRAIN[:4])
    ((inputs, labels),) = qa_keras.build_dataset(config, TRAIN[:4], vocabulary)
    assert labels["spans"].shape == (4, 2)
    assert labels["teacher_logits"].shape == (4, 2, inputs["contexts"].shape[1])


def test_teacher_without_probabilities_is_rejected(cli):
    assert cli("--experiment=ngram", "--sample", "--train_dir=ngram").status == 0
    assert "can't be a --teacher" in cli(*TINY, "--teacher=ngram").error
    assert not Path("experiments").exists()


def test_missing_teacher_is_rejected(cli):
    assert cli(*TINY, "--teacher=absent").error.startswith("error: absent: ")
    assert not Path("experiments").exists()
