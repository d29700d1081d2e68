"""Atomic writes, and writes to streams."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from qa_keras.utils.archives import read_archive, write_archive
from qa_keras.utils.files import write_text
from tests.helpers import ROOT


@pytest.mark.parametrize("directory", ["/dev/fd", "/proc/self/fd"])
def test_descriptors_and_their_symlinks_are_appended_to(directory):
    with Path("log").open("a") as log:
        Path("link").symlink_to(descriptor_path := Path(directory, str(log.fileno())))
        write_text(descriptor_path, "one ")
        write_text(Path("link"), "two")
    assert Path("log").read_text() == "one two"


def test_archive_in_append_mode_stream_is_valid():
    with Path("archive").open("a") as stream:
        write_archive(Path(f"/dev/fd/{stream.fileno()}"), {}, {"values": np.arange(3)})
    assert read_archive(Path("archive"))[1]["values"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("function", ["write_atomically", "write_directory_atomically"])
def test_killed_writer_leaves_no_partial_files(function):
    program = (
        f"import os, pathlib; from qa_keras.utils.files import {function}\n"
        f"with {function}(pathlib.Path('out')): os.kill(os.getpid(), 9)"
    )
    # Capturing the output also waits for the watchdog, which inherits the pipes.
    process = subprocess.run(
        [sys.executable, "-c", program], env={"PYTHONPATH": str(ROOT)}, capture_output=True
    )
    assert process.returncode == -9
    assert not list(Path().iterdir())


def test_partial_files_of_dead_processes_are_removed(monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    Path(".out.99999998.partial").touch()
    Path(".out.99999999.partial/out").mkdir(parents=True)
    Path(active_name := f".out.{os.getppid()}.partial").touch()
    write_text(Path("out"), "text")
    assert {path.name for path in Path().iterdir()} == {"out", active_name}
