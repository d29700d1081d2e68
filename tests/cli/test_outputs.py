"""Output files of commands: streams, protected paths, CSV and permissions."""

import csv
import gzip
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from qa_keras import FileFormatError
from qa_keras.datasets.predictions import read_predictions, write_predictions
from qa_keras.encoders.hub import read_file
from qa_keras.utils.files import read_json, write_text
from qa_keras.utils.permissions import track_sources
from tests.helpers import DEV, DEV_PATH, MAIN, ROOT, TINY, TRAIN_PATH, get_file_mode, write_encoder

pytestmark = pytest.mark.usefixtures("default_umask")

NGRAM = ["--mode=official_eval", "--experiment=ngram", f"--json_in_path={DEV_PATH}"]


@pytest.mark.parametrize("open_mode", ["a", "r+"])
def test_redirected_standard_output_is_written_to(cli, open_mode):
    Path("log").write_text("earlier\n")
    with Path("log").open(open_mode) as log:
        log.seek(0, os.SEEK_END)
        subprocess.run([*MAIN, *NGRAM, "--json_out_path=/dev/stdout"], stdout=log, check=True)
    earlier, predictions, score = Path("log").read_text().splitlines()
    assert (earlier, len(json.loads(predictions))) == ("earlier", len(DEV))
    assert json.loads(score) == cli(*NGRAM).json


def test_read_only_descriptor_is_rejected(cli):
    Path("input").touch()
    with Path("input").open() as stream:
        assert "can't be written" in cli(*NGRAM, f"--json_out_path=/dev/fd/{stream.fileno()}").error


@pytest.mark.parametrize(
    "path",
    [
        "run/best_checkpoint/weights.npz",
        "run/checkpoints/step-000000020.npz",
        "run/dev.json",
        "encoder/model.safetensors",
        "encoder/config.json",
        "link",
        "models--name/blobs/0123",
        "compact.npz",
    ],
)
def test_model_files_are_not_overwritten(cli, path):
    shutil.copytree(ROOT / "tests/fixtures/format_1/run", "run")
    shutil.copy(ROOT / "tests/fixtures/compact_1/reader.npz", "compact.npz")
    write_encoder(Path("encoder"))
    write_text(Path("models--name/blobs/0123"), "blob")
    Path("link").symlink_to("encoder/tokenizer.json")
    content = Path(path).read_bytes()
    for command in (
        [*NGRAM, f"--json_out_path={path}"],
        ["--mode=report", f"--json_in_path={DEV_PATH}", f"--report_path={path}"],
        ["--mode=export", "--pretrained", "--export_format=onnx", f"--export_path={path}"],
    ):
        assert f"{path}: belongs to" in cli(*command).error
    assert Path(path).read_bytes() == content


@pytest.mark.parametrize("name", ["x.csv", "x.CSV", "x.csv.gz"])
def test_csv_predictions_match_the_answers_exactly(name):
    predictions = {"a,1": 'say "hi",\r\nthen', "b": "", "c": " é\rx ", "d": "=1\n"}
    write_predictions(Path(name), predictions)
    with (gzip.open if name.endswith("gz") else open)(name, "rt", newline="") as stream:
        assert list(map(tuple, csv.reader(stream))) == [("Id", "Predicted"), *predictions.items()]
    assert read_predictions(Path(name)) == predictions


def test_csv_and_json_predictions_score_the_same(cli):
    score = ["--mode=score", f"--json_in_path={DEV_PATH}"]
    for name, prefix in {"x.csv": "Id,Predicted\n", "x.txt": "{"}.items():
        expected = cli(*NGRAM, f"--json_out_path={name}").json
        assert Path(name).read_text().startswith(prefix)
        assert cli(*score, f"--predictions_path={name}").json == expected
    Path("x.csv").write_text("Id,Predicted\na,b,c\n")
    with pytest.raises(FileFormatError, match=r"x\.csv, line 2: malformed CSV"):
        read_predictions(Path("x.csv"))


def test_official_eval_defaults_to_the_dev_set_of_the_run(cli):
    shutil.copytree(ROOT / "tests/fixtures/format_1/run", "experiments/baseline")
    command = ["--mode=official_eval", "--experiment=baseline"]
    assert cli(*command).status == 0
    expected = read_predictions(Path("experiments/baseline/dev_predictions.json"))
    assert read_predictions(Path("predictions.json")) == expected
    Path("experiments/baseline/dev.json").unlink()
    assert "needs --json_in_path" in cli(*command).error


@pytest.mark.parametrize(
    ("directory_mode", "file_mode", "expected_mode"),
    [(0o755, 0o644, 0o644), (0o755, 0o640, 0o640), (0o755, 0o600, 0o600), (0o700, 0o644, 0o600)],
)
def test_predictions_are_no_more_readable_than_their_source(
    cli, directory_mode, file_mode, expected_mode
):
    Path("data").mkdir(directory_mode)
    Path(shutil.copy(DEV_PATH, "data/dev.json")).chmod(file_mode)
    Path("existing").touch(0o644)
    for name in ("new", "existing"):
        assert cli(*NGRAM, "--json_in_path=data/dev.json", f"--json_out_path={name}").status == 0
        assert get_file_mode(name) == expected_mode


def test_private_encoder_cache_does_not_restrict_outputs():
    Path("home").mkdir(0o700)
    write_encoder(Path("home/encoder"))
    with track_sources():
        read_file("home/encoder", "config.json", None, read_json)
        read_json(DEV_PATH)
        write_text(Path("out"), "text")
    assert get_file_mode("out") == 0o644


def test_run_on_private_file_is_private(cli):
    Path(shutil.copy(TRAIN_PATH, "train.json")).chmod(0o600)
    flags = ["--train_path=train.json", "--max_steps=1", "--train_dir=run", "--cache_dir=cache"]
    assert cli(*TINY, *flags).status == 0
    paths = [*Path("run").rglob("[!.]*"), *Path("cache").glob("tokens-*")]
    assert {get_file_mode(path) for path in paths if path.is_file()} == {0o600}
