"""Writes each step's metrics to TensorBoard."""

from typing import Any

import keras

from qa_keras.storage.run_directory import TrainingState
from qa_keras.training.event_writer import EventWriter


class TensorBoardCallback(keras.callbacks.Callback):
    """Writes the logs of each step. The losses have the tags of the CS224N starter code.

    Args:
        event_writer: The run's event file.
        state: The run's counters.
    """

    def __init__(self, event_writer: EventWriter, state: TrainingState) -> None:
        super().__init__()
        self._event_writer = event_writer
        self._state = state

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        """Write the step's logs."""
        scalars = {
            f"QAModel/loss/{name}" if name.startswith("loss") else f"train/{name}": value
            for name, value in logs.items()
        }
        self._event_writer.write_scalars(self._state.step, scalars)
