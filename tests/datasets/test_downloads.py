"""Data-set downloads, against a local server."""

import hashlib
import io
import socket
import ssl
import stat
import zipfile
from pathlib import Path

import pytest
import trustme

from qa_keras import DownloadError
from qa_keras.datasets import downloads
from qa_keras.datasets.downloads import RemoteFile, fetch_files
from qa_keras.utils import resumable_download
from tests.helpers import DEV_PATH, TRAIN_PATH, write_vectors
from tests.http_server import serve_files

DATA = Path("data")
LARGE_CONTENT = bytes(range(256)) * 2048


@pytest.fixture(autouse=True)
def no_retry_delay(monkeypatch):
    monkeypatch.setattr(resumable_download, "RETRY_DELAYS_SECONDS", (0, 0, 0))


def publish_file(server, name, content, member=None):
    server.files[f"/{name}"] = content
    return RemoteFile(member or name, {f"{server.url}/{name}": hashlib.sha256(content).hexdigest()})


def list_data_files():
    return sorted(path.name for path in DATA.iterdir() if path.suffix != ".lock")


def zip_files(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def patch_official_sources(monkeypatch, train, dev, glove):
    monkeypatch.setattr(downloads, "SQUAD_TRAIN", train)
    monkeypatch.setattr(downloads, "SQUAD_DEV", dev)
    monkeypatch.setattr(downloads, "GLOVE", {100: glove})


def test_training_without_data_flags_downloads_once(server, monkeypatch, cli):
    archive_bytes = io.BytesIO()
    with zipfile.ZipFile(archive_bytes, "w") as archive:
        archive.write(write_vectors(Path("glove.6B.100d.txt"), size=100))
    patch_official_sources(
        monkeypatch,
        publish_file(server, "train-v1.1.json", TRAIN_PATH.read_bytes()),
        publish_file(server, "dev-v1.1.json", DEV_PATH.read_bytes()),
        publish_file(server, "glove.6B.zip", archive_bytes.getvalue(), "glove.6B.100d.txt"),
    )
    command = ["--experiment=baseline", "--hidden_size=4", "--max_steps=1"]
    first = cli(*command)
    assert first.json["steps"] == 1
    assert "100%|" in first.err
    assert cli(*command).json == first.json
    assert server.requests == ["/train-v1.1.json", "/dev-v1.1.json", "/glove.6B.zip"]


def test_gzipped_copy_prevents_download(server):
    DATA.mkdir()
    (DATA / "a.json.gz").touch()
    assert fetch_files([publish_file(server, "a.json", b"{}")], DATA) == [DATA / "a.json.gz"]
    assert server.requests == []


def test_checksum_mismatch_leaves_no_file(server):
    source = publish_file(server, "a.json", b"right")
    server.files["/a.json"] = b"wrong"
    with pytest.raises(DownloadError, match="checksum"):
        fetch_files([source], DATA)
    assert list_data_files() == []


def test_broken_connections_resume_at_the_received_offset(server):
    server.max_response_bytes = 2**16
    (path,) = fetch_files([publish_file(server, "a.json", LARGE_CONTENT)], DATA)
    assert path.read_bytes() == LARGE_CONTENT
    assert server.offsets == list(range(0, len(LARGE_CONTENT), 2**16))
    assert list_data_files() == ["a.json"]


def test_server_without_range_support_does_not_retry_forever(server):
    server.max_response_bytes, server.supports_ranges = 2**16, False
    source = publish_file(server, "a.json", LARGE_CONTENT)
    with pytest.raises(DownloadError, match="connection broke"):
        fetch_files([source], DATA)
    server.max_response_bytes = None
    assert fetch_files([source], DATA)[0].read_bytes() == LARGE_CONTENT


@pytest.mark.parametrize(
    ("received", "expected_offsets"), [(b"ri", [2]), (b"right", [5]), (b"xx", [2, 0])]
)
def test_later_call_resumes_partial_file(server, received, expected_offsets):
    source = publish_file(server, "a.json", b"right")
    DATA.mkdir()
    (DATA / f"a.json.{hashlib.sha256(b'right').hexdigest()[:8]}.download").write_bytes(received)
    assert fetch_files([source], DATA)[0].read_bytes() == b"right"
    assert server.offsets == expected_offsets


def test_only_transient_statuses_are_retried(server):
    source = publish_file(server, "a.json", b"right")
    server.failures = [(503, {}), (429, {}), (404, {})]
    with pytest.raises(DownloadError, match="HTTP 404"):
        fetch_files([source], DATA)
    assert len(server.requests) == 3


def test_mirror_has_its_own_checksum_and_its_archive_is_reused(server):
    mirror = publish_file(server, "mirror/a.zip", zip_files({"a.txt": "a", "b.txt": "b"}))
    urls = {f"{server.url}/missing/a.zip": "0" * 64} | mirror.sha256_by_url
    paths = fetch_files([RemoteFile("a.txt", urls), RemoteFile("b.txt", urls)], DATA)
    assert [path.read_text() for path in paths] == ["a", "b"]
    assert server.requests == ["/missing/a.zip", "/mirror/a.zip"]


def test_damaged_archive_is_downloaded_again(server):
    DATA.mkdir()
    (DATA / "a.zip").write_bytes(b"truncated")
    source = publish_file(server, "a.zip", zip_files({"a.txt": "a"}), "a.txt")
    assert fetch_files([source], DATA)[0].read_text() == "a"


def test_downloaded_files_have_default_permissions(server):
    fetch_files([publish_file(server, "a.zip", zip_files({"a.txt": "a"}), "a.txt")], DATA)
    (reference := Path("reference")).touch()
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (DATA / "a.zip", DATA / "a.txt")}
    assert modes == {stat.S_IMODE(reference.stat().st_mode)}


def test_certificate_error_is_named():
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    with serve_files(context) as server, pytest.raises(DownloadError, match="TLS certificate"):
        fetch_files([publish_file(server, "a.json", b"{}")], DATA)


def test_connection_error_lists_expected_files(monkeypatch, cli):
    names = ["train-v1.1.json", "dev-v1.1.json", "glove.6B.100d.txt"]
    with socket.socket() as closed_socket:  # Bound, but not listening.
        closed_socket.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed_socket.getsockname()[1]}"
        patch_official_sources(
            monkeypatch, *(RemoteFile(name, {f"{address}/{name}": "0" * 64}) for name in names)
        )
        error = cli("--experiment=full_bidaff").error
    assert all(f"{DATA / name} (from {address}/{name})" in error for name in names)
    assert "--sample" in error
    assert not Path("experiments").exists()
