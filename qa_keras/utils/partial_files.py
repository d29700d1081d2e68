"""Temporary files and directories that a killed process does not leave behind."""

import glob
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

PARTIAL_SUFFIX = ".partial"
_DESCRIPTORS = Path("/proc/self/fd")
# Its standard input reaches EOF when the parent process closes the pipe or dies.
_WATCHDOG = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


@contextmanager
def open_partial_file(target: Path, mode: int) -> Iterator[IO[bytes]]:
    """Yield a stream whose content replaces `target` if the block succeeds.

    On Linux the file has no name until it is complete (`O_TMPFILE`).

    Args:
        target: The resolved path to replace, in an existing directory.
        mode: The file's permission bits, before the umask.
    """
    partial, descriptor = _prepare_partial_path(target), None
    if _DESCRIPTORS.is_dir():
        with suppress(AttributeError, OSError):  # The platform or file system lacks O_TMPFILE.
            descriptor = os.open(target.parent, os.O_TMPFILE | os.O_WRONLY, mode)
    is_unnamed = descriptor is not None
    try:
        if descriptor is None:
            descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)
        with os.fdopen(descriptor, "wb") as stream:
            yield stream
            stream.flush()
            os.fsync(descriptor)
            if is_unnamed:
                partial.unlink(missing_ok=True)  # From a killed process that had the same id.
                os.link(_DESCRIPTORS / str(descriptor), partial, follow_symlinks=True)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def create_partial_directory(target: Path) -> Iterator[Path]:
    """Create a temporary directory, which a watchdog process removes afterwards.

    Args:
        target: The resolved path that the content is written for, in an existing directory.

    Yields:
        An empty, private directory beside `target`.
    """
    partial = _prepare_partial_path(target)
    command = [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(partial)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        shutil.rmtree(partial, ignore_errors=True)  # From a killed process that had the same id.
        partial.mkdir(0o700)
        yield partial


def _prepare_partial_path(target: Path) -> Path:
    """Return this process's temporary path for `target`, and remove those of dead processes."""
    for stale in target.parent.glob(f".{glob.escape(target.name)}.*{PARTIAL_SUFFIX}"):
        process_id = stale.stem.rpartition(".")[2]
        if process_id.isdecimal() and _has_exited(int(process_id)):
            with suppress(OSError):
                if stale.is_dir():
                    shutil.rmtree(stale)
                else:
                    stale.unlink()
    return target.with_name(f".{target.name}.{os.getpid()}{PARTIAL_SUFFIX}")


def _has_exited(process_id: int) -> bool:
    try:
        if os.name == "posix":  # On Windows, signal 0 would interrupt the process.
            os.kill(process_id, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, ProcessLookupError)
    return False
