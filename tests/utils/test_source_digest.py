"""The digest of the package's source, which cache keys include."""

from pathlib import Path

from qa_keras.utils import source_digest


def test_digest_covers_modules_of_any_subpackage(tmp_path, monkeypatch):
    assert (source_digest._PACKAGE_DIRECTORY / "text" / "tokenization.py").exists()
    monkeypatch.setattr(source_digest, "_PACKAGE_DIRECTORY", tmp_path)
    Path("subpackage").mkdir()
    digests = set()
    for source in ("a = 1", "a = 2", "a = 1"):
        Path("subpackage/new_module.py").write_text(source)
        digests.add(source_digest.hash_package_source.__wrapped__())
    assert len(digests) == 2
