"""Every stored form of a reader keeps its no-answer calibration."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from qa_keras import Answer, ConfigError, Reader, export_reader
from qa_keras.backends.exported_scorer import serialize_metadata
from qa_keras.export.verification import AnswerMismatchError, ExportCheck
from qa_keras.inference.calibration import Calibration
from qa_keras.inference.no_answer import NoAnswerCalibration
from qa_keras.storage.compact_reader import CompactCandidates, read_compact
from qa_keras.storage.run_directory import RunDirectory
from qa_keras.storage.saved_reader import read_reader, write_reader
from qa_keras.utils.archives import write_archive
from tests.helpers import (
    COMPACT_ENCODER_PATH,
    COMPACT_PATH,
    DEV,
    DEV_PATH,
    SAVED_READER_PATH,
    TRAIN_PATH,
)

NO_ANSWER = NoAnswerCalibration(-0.25, 1.0, 0.75, 0.05)
PAIR = DEV[0].question, DEV[0].context


def add_no_answer_output(saved):
    """A transformer's no-answer output has no weights."""
    config = replace(saved.config, no_answer_output=True)
    return saved._replace(config=config, no_answer=NO_ANSWER)


@pytest.fixture(scope="module")
def saved_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("no_answer") / "reader"
    write_reader(path, add_no_answer_output(read_compact(COMPACT_PATH, str(COMPACT_ENCODER_PATH))))
    return path


def test_save_stores_the_loaded_threshold_and_a_new_calibration(saved_path):
    reader = Reader.load(saved_path, no_answer_threshold=0)
    assert reader.answer(*PAIR).text == ""
    reader.calibration = Calibration(1.0, 0.5, -2.0)
    reader.save("copy")
    assert read_reader(Path("copy")).no_answer == NO_ANSWER._replace(threshold=0)
    assert read_reader(Path("copy")).calibration == reader.calibration


def test_ensemble_takes_the_probability_of_its_only_member_with_the_output(saved_path):
    ensemble, member = Reader.load([SAVED_READER_PATH, saved_path]), Reader.load(saved_path)
    assert ensemble.no_answer_threshold == pytest.approx(NO_ANSWER.threshold)
    expected = member.answer(*PAIR).no_answer_probability
    assert ensemble.answer(*PAIR).no_answer_probability == pytest.approx(expected)


def test_compact_reader_keeps_it():
    encoder = str(COMPACT_ENCODER_PATH)
    saved = add_no_answer_output(read_compact(COMPACT_PATH, encoder))
    candidates = CompactCandidates(saved, encoder, is_fine_tuned=False)
    write_archive(Path("reader.npz"), candidates.header, next(iter(candidates))[0])
    assert read_compact(Path("reader.npz"), encoder).no_answer == NO_ANSWER


def test_export_description_keeps_it_and_spells_out_the_default(saved_path):
    saved = read_reader(saved_path)
    assert Reader.from_export(serialize_metadata(saved), print).no_answer == NO_ANSWER
    description = json.loads(serialize_metadata(saved._replace(no_answer=None)))
    assert description["no_answer"] == NoAnswerCalibration()._asdict()
    assert "no_answer" not in json.loads(serialize_metadata(read_reader(SAVED_READER_PATH)))


def test_export_rejects_a_threshold_without_the_output():
    with pytest.raises(ConfigError, match="no no-answer output"):
        export_reader(SAVED_READER_PATH, "out", no_answer_threshold=0.5)


@pytest.mark.parametrize(
    ("model_probability", "export_probability", "export_start", "is_unanswerable", "passes"),
    [
        (0.1, 0.9, 0, False, False),
        (0.74, 0.76, 0, False, True),
        (0.9, 0.9, 1, False, False),
        (0.9, 0.9, 1, True, True),
        (0.1, 0.1, 1, True, False),
    ],
)
def test_export_check_compares_decisions_and_forced_spans(
    saved_path,
    monkeypatch,
    model_probability,
    export_probability,
    export_start,
    is_unanswerable,
    passes,
):
    monkeypatch.setattr("qa_keras.export.verification.QUESTION_COUNT", 1)
    export_span = Answer("a", export_start, 2, None, None, export_probability)
    monkeypatch.setattr(ExportCheck, "_predict_spans", lambda *_: [export_span])
    example = DEV[0]._replace(answers=()) if is_unanswerable else DEV[0]
    check = ExportCheck(read_reader(saved_path), [example])
    check._expected_spans = [Answer("a", 0, 2, None, None, model_probability)]
    if passes:
        check.verify(forward=None)
    else:
        with pytest.raises(AnswerMismatchError):
            check.verify(forward=None)


def test_fine_tuning_inherits_it(cli, saved_path, monkeypatch):
    monkeypatch.setattr(NoAnswerCalibration, "fit", lambda *_: None)
    flags = [f"--train_path={TRAIN_PATH}", f"--dev_path={DEV_PATH}", "--max_steps=1"]
    assert cli(f"--init_from={saved_path}", "--train_dir=run", *flags).status == 0
    assert read_reader(Path("run")).no_answer == NO_ANSWER
    assert RunDirectory(Path("run")).read_checkpoint_metadata().no_answer == NO_ANSWER
