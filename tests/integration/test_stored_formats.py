"""Files from earlier releases must remain readable. Never regenerate the fixtures."""

import json
import shutil

import onnxruntime
import pytest
import tensorflow as tf

from qa_keras import Reader
from qa_keras.utils.archives import read_archive
from tests.helpers import ROOT

FORMAT_1 = ROOT / "tests" / "fixtures" / "format_1"
EXPECTED = json.loads((FORMAT_1 / "answers.json").read_text(encoding="utf-8"))
RUNS = json.loads((FORMAT_1 / "runs.json").read_text(encoding="utf-8"))


def assert_expected_answers(reader, expected_answers):
    answers = reader.top_answers(EXPECTED["question"], EXPECTED["context"], k=3)
    expected = [(text, pytest.approx(score, rel=1e-3)) for text, score in expected_answers]
    assert [(answer.text, answer.score) for answer in answers] == expected


@pytest.mark.parametrize("name", EXPECTED["answers"])
def test_saved_reader_gives_its_original_answers(name):
    assert_expected_answers(Reader.load(FORMAT_1 / name), EXPECTED["answers"][name])


def test_run_is_reported_and_resumed(cli):
    shutil.copytree(FORMAT_1 / "run", "run")
    assert cli("--mode=report", "run").status == 0
    files = [
        f"--{flag}_path={FORMAT_1 / name}"
        for flag, name in [
            ("train", "train.jsonl"),
            ("dev", "run/dev.json"),
            ("glove", "vectors.txt"),
        ]
    ]
    result = cli(
        f"--experiment={FORMAT_1 / 'run.flags'}", "--train_dir=run", "--max_steps=21", *files
    )
    assert "Resuming at step 20" in result.err
    assert result.json["steps"] == 21


def test_compact_reader_gives_its_original_answer():
    directory = FORMAT_1.with_name("compact_1")
    reader = Reader.load(directory / "reader.npz", encoder=directory / "encoder")
    expected = json.loads((directory / "answer.json").read_text(encoding="utf-8"))
    answer = reader.answer(expected["question"], expected["context"])
    assert (answer.text, answer.score) == (
        expected["text"],
        pytest.approx(expected["score"], abs=0.03),
    )


@pytest.mark.parametrize("name", RUNS)
def test_run_with_holdout_answers_and_resumes(cli, tmp_path, monkeypatch, name):
    assert_expected_answers(Reader.load(FORMAT_1 / name), RUNS[name]["answers"])
    run_directory = shutil.copytree(FORMAT_1 / name, tmp_path / "run")
    monkeypatch.chdir(FORMAT_1)
    flags = RUNS[name]["flags"].split()
    assert cli(*flags, f"--train_dir={run_directory}", "--max_steps=8").json["steps"] == 8
    header, _ = read_archive(run_directory / "checkpoints" / "step-000000008.npz")
    expected_loss = RUNS[name]["smoothed_loss_at_step_8"]
    assert header["progress"]["smoothed_loss"] == pytest.approx(expected_loss, abs=1e-5)


def test_onnx_export_gives_its_original_answers():
    session = onnxruntime.InferenceSession(FORMAT_1 / "transformer.onnx")
    description = session.get_modelmeta().custom_metadata_map["qa_keras"]
    reader = Reader.from_export(description, lambda batch: session.run(None, batch)[0])
    assert_expected_answers(reader, RUNS["transformer_run"]["answers"])


def test_saved_model_export_gives_its_original_answers():
    directory = FORMAT_1 / "transformer_saved_model"
    serve = tf.saved_model.load(str(directory)).signatures["serving_default"]
    description = (directory / "assets.extra" / "qa_keras.json").read_text(encoding="utf-8")
    reader = Reader.from_export(description, lambda batch: serve(**batch)["output"])
    assert_expected_answers(reader, RUNS["transformer_run"]["answers"])
