"""Sends the library's log messages to standard error."""

import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from pathlib import Path

from tqdm import tqdm

from qa_keras.cli.messages import format_message

_PACKAGE_LOGGER = logging.getLogger("qa_keras")


class _ConsoleHandler(logging.Handler):
    """Writes to standard error without corrupting an active progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # A closed terminal must not abort training.
            tqdm.write(format_message(self.format(record)), file=sys.stderr)


def start_logging() -> None:
    """Print the package's INFO messages to standard error."""
    _PACKAGE_LOGGER.handlers = [_ConsoleHandler()]
    _PACKAGE_LOGGER.setLevel(logging.INFO)
    _PACKAGE_LOGGER.propagate = False  # A handler on the root logger would repeat each line.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The encoding may not be UTF-8.


@contextmanager
def suppress_native_stderr() -> Iterator[None]:
    """Discard what native code writes to file descriptor 2, while `sys.stderr` still works.

    TensorFlow prints some notices whatever its log level.
    """
    with ExitStack() as stack:
        stderr = stack.enter_context(
            os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")
        )
        if sys.stderr is sys.__stderr__:
            stack.enter_context(redirect_stderr(stderr))
        stack.callback(os.dup2, stderr.fileno(), 2)
        with Path(os.devnull).open("wb") as null_device:
            os.dup2(null_device.fileno(), 2)
        yield
