"""Saves a checkpoint before SIGINT or SIGTERM stops a run."""

from contextlib import ExitStack
from typing import Any

import keras

from qa_keras.training.callbacks.checkpoint import CheckpointCallback
from qa_keras.training.log_file import log_progress
from qa_keras.training.signals import defer_signals


class InterruptionCallback(keras.callbacks.Callback):
    """Defers signals while any step is unsaved. It must follow `checkpoints` in the list.

    Args:
        checkpoints: The callback that saves the run.
        exit_stack: Restores the signal handlers if training raises an exception.
    """

    def __init__(self, checkpoints: CheckpointCallback, exit_stack: ExitStack) -> None:
        super().__init__()
        self._checkpoints = checkpoints
        self._deferral = exit_stack.enter_context(ExitStack())
        self._received_signals: list[int] | None = None  # None while signals are not deferred.
        self._is_stop_requested = False

    def request_stop(self) -> None:
        """Save and raise `KeyboardInterrupt` after the current step."""
        self._is_stop_requested = True

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        """Start deferring signals."""
        if self._received_signals is None:
            self._received_signals = self._deferral.enter_context(defer_signals())

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        """Save if a signal has arrived, and deliver it."""
        self._deliver_signals()

    def on_train_end(self, logs: Any = None) -> None:
        """Deliver a signal that arrived after the last step."""
        self._deliver_signals()

    def _deliver_signals(self) -> None:
        if self._received_signals or self._is_stop_requested:
            self._checkpoints.save_checkpoint()
            step = int(self.model.optimizer.iterations.numpy())
            log_progress(f"Saved step {step:,}. The same command resumes.")
        if self._checkpoints.is_saved:
            self._received_signals = None
            self._deferral.close()
        if self._is_stop_requested:
            raise KeyboardInterrupt
