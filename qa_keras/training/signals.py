"""Defers SIGINT and SIGTERM until a run can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Record SIGINT and SIGTERM within the block, and deliver the first on leaving it.

    Outside the main thread, where Python can't install signal handlers, this does nothing.

    Yields:
        The list to which the numbers of received signals are appended.
    """
    received_signals: list[int] = []
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        number: signal.signal(number, lambda number, _: received_signals.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
        # A handler that was installed from C is reported as None, and can't be restored.
        if is_main_thread and signal.getsignal(number) is not None
    }
    try:
        yield received_signals
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
    if received_signals:
        signal.raise_signal(received_signals[0])
