"""Applies the budget and the learning-rate schedule."""

import time
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from qa_keras.errors import ConfigError
from qa_keras.storage.run_directory import TrainingState
from qa_keras.training.schedules import Budget, compute_learning_rate


class BudgetCallback(keras.callbacks.Callback):
    """Follows `model.config`'s learning-rate schedule, and stops when its budget is exhausted.

    Under `Model.fit`, it needs no arguments, and `epochs` replaces `config.num_epochs`. Once
    another callback changes the learning rate, this one no longer sets it.

    Args:
        state: The counters of a run of `qa_keras.train`. This callback advances their `step`
            and `seconds`.
        schedule_learning_rate: Whether to set the learning rate before each step.
    """

    def __init__(
        self, state: TrainingState | None = None, schedule_learning_rate: bool = True
    ) -> None:
        super().__init__()
        self._run_state = state
        self._schedule_learning_rate = schedule_learning_rate

    def on_train_begin(self, logs: Any = None) -> None:
        """Compute the budget, and stop a resumed run that has exhausted it."""
        config, steps_per_epoch = self.model.config, self.params["steps"]
        if not steps_per_epoch:
            raise ConfigError("BudgetCallback needs a data set of known length, or steps_per_epoch")
        if self._run_state is None:
            config = replace(config, num_epochs=self.params["epochs"])
        self._state = self._run_state or TrainingState(eval_questions=0)
        self._budget = Budget.from_config(config, steps_per_epoch)
        self._is_scheduling = self._schedule_learning_rate
        self._last_learning_rate = self._get_learning_rate()
        self._stop_if_exhausted()

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        """Record the number of steps before this epoch."""
        self._epoch_offset = epoch * self.params["steps"]

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        """Set the learning rate and start the step's timer."""
        self._start_time = time.perf_counter()
        if self._is_scheduling and self._get_learning_rate() != self._last_learning_rate:
            self._is_scheduling = False
        if self._is_scheduling:
            learning_rate = compute_learning_rate(
                self.model.config, self._budget, self._epoch_offset + batch, self._state.seconds
            )
            self.model.optimizer.learning_rate = learning_rate
            self._last_learning_rate = np.float32(learning_rate)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        """Count the step and its duration."""
        self._state.step = self._epoch_offset + batch + 1
        self._state.seconds += time.perf_counter() - self._start_time
        self._stop_if_exhausted()

    def _get_learning_rate(self) -> np.float32:
        return np.float32(keras.ops.convert_to_numpy(self.model.optimizer.learning_rate))

    def _stop_if_exhausted(self) -> None:
        if self._budget.get_completed_fraction(self._state.step, self._state.seconds) >= 1:
            self.model.stop_training = True
