"""The cache's permissions and eviction."""

import os
from pathlib import Path

import numpy as np
import pytest

from qa_keras.utils import cache
from tests.helpers import get_file_mode

pytestmark = pytest.mark.usefixtures("default_umask")


def use_entry(directory, digit):
    cache.load_or_compute(directory, "tokens", digit * 32, lambda: ({}, {"values": np.zeros(1000)}))
    return directory / f"tokens-{digit * 32}.npz"


def test_existing_cache_becomes_private(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    entry = use_entry(directory := cache.get_default_cache_directory(), "0")
    assert (get_file_mode(directory), get_file_mode(entry)) == (0o700, 0o600)
    directory.chmod(0o755)
    (old_entry := directory / f"compiled-{'a' * 32}").touch(0o644)
    use_entry(directory, "0")
    assert (get_file_mode(directory), get_file_mode(old_entry)) == (0o700, 0o600)


def test_cache_evicts_only_least_recently_used_entries(monkeypatch):
    (directory := Path("shared")).mkdir()
    (unrelated := directory / "tokens-mine.npz").write_bytes(bytes(50_000))
    (compiled := directory / f"compiled-{'a' * 32}").write_bytes(bytes(8000))
    reused, unused = use_entry(directory, "1"), use_entry(directory, "2")
    for timestamp, path in enumerate([unrelated, reused, compiled, unused]):
        os.utime(path, (timestamp, timestamp))
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 20_000)
    use_entry(directory, "1")
    newest = use_entry(directory, "3")
    assert set(directory.iterdir()) == {unrelated, reused, newest}
    assert (get_file_mode(directory), get_file_mode(unrelated)) == (0o755, 0o644)
