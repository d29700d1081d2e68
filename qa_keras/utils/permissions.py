"""Keeps the files that a command writes no more readable than the text files that it has read."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from qa_keras.resources import FLAGS_DIR, SAMPLE_DIR


@dataclass(frozen=True)
class _Sources:
    """The sources of one `track_sources` block."""

    # The status of every recorded file and of its ancestor directories.
    status_by_path: dict[Path, os.stat_result] = field(default_factory=dict)
    has_unknown: bool = False


_sources: ContextVar[_Sources | None] = ContextVar("sources", default=None)


@contextmanager
def track_sources() -> Iterator[None]:
    """Within this block, each `record_source` call restricts the result of `get_allowed_mode`."""
    with _sources.set(_Sources()):
        yield


@contextmanager
def restrict_outputs(has_unknown_sources: bool) -> Iterator[None]:
    """Track the sources of a library call, unless an enclosing `track_sources` block does.

    Args:
        has_unknown_sources: Whether the call received text in memory. Since the permissions of
            its files are unknown, outputs are then accessible only to their owner.
    """
    with _sources.set(_sources.get() or _Sources(has_unknown=has_unknown_sources)):
        yield


@contextmanager
def ignore_sources() -> Iterator[None]:
    """Within this block, read files that are public or whose text reaches no output."""
    with track_sources():
        yield


def record_source(path: Path) -> None:
    """Record that later outputs may contain text from `path`. No-op outside `track_sources`.

    Args:
        path: A file or pipe that was read. Bundled samples and flagfiles are ignored.
    """
    source, sources = path.resolve(), _sources.get()
    if sources and source.parent not in (SAMPLE_DIR.resolve(), FLAGS_DIR.resolve()):
        directories = source.parents if source.is_file() else ()  # A pipe has no directory.
        sources.status_by_path.update({each: each.stat() for each in directories})
        sources.status_by_path[source] = path.stat()


def get_allowed_mode(path: Path) -> int:
    """Return the permission bits that a new file may have.

    Args:
        path: The file to create, in an existing directory.

    Returns:
        0o777, less the bits of each class (group, others) that can't read some recorded source.
    """
    sources = _sources.get() or _Sources()
    if sources.has_unknown:
        return stat.S_IRWXU
    mode, ancestors = 0o777, path.resolve().parents
    parent_status = ancestors[0].stat()
    for source, status in sources.status_by_path.items():
        if source in ancestors:  # A shared directory restricts the copy as it does the source.
            continue
        required_bit = stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else stat.S_IROTH
        is_public = status.st_mode & required_bit
        if not is_public:
            mode &= ~stat.S_IRWXO
        if not status.st_mode & required_bit << 3 or not (
            is_public or status.st_gid == _get_new_file_group(parent_status)
        ):
            mode &= ~stat.S_IRWXG
    return mode


def _get_new_file_group(directory_status: os.stat_result) -> int:
    return directory_status.st_gid if directory_status.st_mode & stat.S_ISGID else os.getegid()
