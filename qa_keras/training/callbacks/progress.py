"""Shows a run's progress in a progress bar and in log lines."""

import math
from contextlib import ExitStack
from typing import Any

import keras
from tqdm import tqdm

from qa_keras.training.log_file import log_progress
from qa_keras.training.run import TrainingRun
from qa_keras.training.schedules import estimate_remaining_seconds


class ProgressCallback(keras.callbacks.Callback):
    """Updates a progress bar at each step, and logs a line every `print_every` steps.

    Args:
        run: The run to report on.
        exit_stack: Closes the progress bar if training raises an exception.
    """

    def __init__(self, run: TrainingRun, exit_stack: ExitStack) -> None:
        super().__init__()
        self._run = run
        prefix = "{elapsed}" if run.budget.is_unlimited else "{percentage:3.0f}%|{bar}|"
        self._progress_bar = tqdm(
            total=1.0,
            initial=min(run.completed_fraction, 1),
            bar_format=prefix + " {desc}",
            miniters=0,
            dynamic_ncols=True,
            disable=None,  # Disabled unless standard error is a terminal.
        )
        exit_stack.callback(self._progress_bar.close)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        """Report the step."""
        run, state, remaining_time = self._run, self._run.state, self._format_remaining_time()
        status = f"step {state.step:,}, loss {state.smoothed_loss:.3f}{remaining_time}"
        self._progress_bar.set_description_str(status, refresh=False)
        self._progress_bar.update(min(run.completed_fraction, 1) - self._progress_bar.n)
        if state.step % run.config.print_every == 0:
            log_progress(
                f"epoch {math.ceil(state.step / run.data.steps_per_epoch)}, step {state.step}, "
                f"loss {logs['loss']:.3f}, smoothed {state.smoothed_loss:.3f}, "
                f"gradient norm {logs['gradient_norm']:.2f}, "
                f"parameter norm {logs['parameter_norm']:.1f}, "
                f"{logs['examples_per_second']:.0f} examples/s{remaining_time}"
            )

    def on_train_end(self, logs: Any = None) -> None:
        """Close the progress bar."""
        self._progress_bar.close()

    def _format_remaining_time(self) -> str:
        """Return a suffix such as ", 01:30 left", or "" if the budget is unlimited."""
        run = self._run
        if run.budget.is_unlimited:
            return ""
        slowdown = run.data.batches.full_to_cropped_ratio
        seconds = estimate_remaining_seconds(
            run.config, run.budget, run.state.step, run.state.seconds, slowdown
        )
        return f", {tqdm.format_interval(seconds)} left"
