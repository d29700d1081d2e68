"""The hub client, against a local server."""

import json
from pathlib import Path

import huggingface_hub
import pytest

from qa_keras import DownloadError
from qa_keras.config import Config
from qa_keras.encoders.checkpoint import read_encoder
from tests.helpers import write_encoder
from tests.http_server import publish_model

MODEL_ID = "owner/encoder"
CONFIG = Config(model="transformer", encoder=MODEL_ID, context_len=384)
FIRST_COMMIT, SECOND_COMMIT = "a" * 40, "b" * 40


def publish_encoder(hub, commit, **settings):
    write_encoder(Path("encoder"), **settings)
    publish_model(hub, MODEL_ID, commit, Path("encoder"))


@pytest.fixture(autouse=True)
def published_encoder(hub):
    publish_encoder(hub, FIRST_COMMIT)


@pytest.mark.parametrize("file_name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_damaged_cached_file_is_downloaded_again(hub, file_name):
    path = read_encoder(CONFIG).source.with_name(file_name)
    path.write_bytes(path.read_bytes()[:50])
    read_encoder(CONFIG)
    assert path.read_bytes() == Path("encoder", file_name).read_bytes()


@pytest.mark.parametrize(
    ("status", "error_code", "expected_cause"),
    [
        (403, "GatedRepo", "gated"),
        (404, "RepoNotFound", "no such directory or public model"),
        (404, "EntryNotFound", "no such file"),
        (429, "", "rate limit"),
        (503, "", "HTTP 503"),
    ],
)
def test_error_names_its_cause(hub, status, error_code, expected_cause):
    hub.failures = [(status, {"X-Error-Code": error_code})] * 20
    with pytest.raises(DownloadError, match=f"^{MODEL_ID}: .*{expected_cause}"):
        read_encoder(CONFIG)


def test_offline_mode_is_named(hub, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(DownloadError, match="HF_HUB_OFFLINE"):
        read_encoder(CONFIG)


def test_run_resumes_on_its_recorded_revision(hub, cli):
    flags = ["--sample", "--experiment=transformer", f"--encoder={MODEL_ID}", "--train_dir=run"]
    assert cli(*flags, "--max_steps=1").json["steps"] == 1
    publish_encoder(hub, SECOND_COMMIT, layer_norm_eps=1e-3)
    assert cli(*flags, "--max_steps=2").json["steps"] == 2
    assert json.loads(Path("run/flags.json").read_text())["encoder_revision"] == FIRST_COMMIT
