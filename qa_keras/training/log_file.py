"""Copies a run's log messages to its log.txt."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from qa_keras.utils.files import open_for_append
from qa_keras.utils.terminal import escape_control_characters

log = logging.getLogger(__name__)

# A context variable, so that concurrent runs in other threads have their own files.
_log_path: ContextVar[Path | None] = ContextVar("log_path", default=None)


class _LogFileHandler(logging.Handler):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def emit(self, record: logging.LogRecord) -> None:
        if _log_path.get() == self._path:
            _append_line(record.getMessage())
        # Any handler disables the fallback that prints warnings when logging is not configured.
        fallback = logging.lastResort
        if fallback and record.levelno >= fallback.level and not _has_other_handlers(record):
            fallback.handle(record)


@contextmanager
def add_log_file(path: Path) -> Iterator[None]:
    """Append the package's log messages from this thread to a file, within the block.

    Args:
        path: The log file.
    """
    package_logger = logging.getLogger("qa_keras")
    with closing(_LogFileHandler(path)) as handler, _log_path.set(path):
        package_logger.addHandler(handler)
        try:
            yield
        finally:
            package_logger.removeHandler(handler)


def log_progress(message: str) -> None:
    """Log at the INFO level. The log file gets the message even if that level is disabled.

    Args:
        message: One line of text.
    """
    if log.isEnabledFor(logging.INFO):
        log.info("%s", message)
    else:
        _append_line(message)


def _append_line(message: str) -> None:
    if path := _log_path.get():
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {escape_control_characters(message)}\n"
        # If the disk is full, the next checkpoint raises the error.
        with suppress(OSError), open_for_append(path) as stream:
            stream.write(line.encode(errors="backslashreplace"))


def _has_other_handlers(record: logging.LogRecord) -> bool:
    logger: logging.Logger | None = logging.getLogger(record.name)
    while logger:
        if any(not isinstance(handler, _LogFileHandler) for handler in logger.handlers):
            return True
        logger = logger.parent if logger.propagate else None
    return False
