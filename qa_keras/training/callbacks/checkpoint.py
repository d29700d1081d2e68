"""Saves the checkpoints from which a run resumes."""

import math
import time
from typing import Any

import keras

from qa_keras.storage.run_directory import Checkpoint
from qa_keras.storage.saved_reader import get_weights_by_path
from qa_keras.training.run import TrainingRun
from qa_keras.training.weights import get_averaged_weights, list_state_variables

SAVE_INTERVAL_SECONDS = 90


class CheckpointCallback(keras.callbacks.Callback):
    """Saves every `save_every` steps or `SAVE_INTERVAL_SECONDS`, and before each evaluation.

    Args:
        run: The run to save.
    """

    def __init__(self, run: TrainingRun) -> None:
        super().__init__()
        self._run = run
        self._saved_step = run.state.step if run.checkpoint else None
        self._deadline = math.inf

    @property
    def is_saved(self) -> bool:
        """Whether the current step has a checkpoint."""
        return self._saved_step == self._run.state.step

    def on_train_begin(self, logs: Any = None) -> None:
        """Save a fine-tuned reader's initial weights, which are evaluated too."""
        if self._run.config.init_from:
            self.save_checkpoint()

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        """Start the save interval at the first unsaved step."""
        self._deadline = min(self._deadline, time.monotonic() + SAVE_INTERVAL_SECONDS)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        """Save if a checkpoint is due."""
        config, step = self._run.config, self._run.state.step
        is_due = step % config.save_every == 0 or step % config.eval_every == 0
        if is_due or self.model.stop_training or time.monotonic() > self._deadline:
            self.save_checkpoint()

    def on_train_end(self, logs: Any = None) -> None:
        """Save the last step."""
        self.save_checkpoint()

    def save_checkpoint(self) -> None:
        """Save the current step, unless it already has a checkpoint."""
        if self.is_saved:
            return
        run = self._run
        run.directory.save_checkpoint(
            Checkpoint(
                run.config,
                run.data.fingerprints,
                run.state,
                get_weights_by_path(list_state_variables(self.model)),
                run.data.splits,
                *run.source_calibrations,
            )
        )
        # Until the first evaluation, the latest weights serve as the best checkpoint.
        if run.directory.read_best_metrics()[1] == -math.inf:
            run.save_best_weights(get_averaged_weights(self.model), f1=None)
        self._saved_step, self._deadline = run.state.step, math.inf
