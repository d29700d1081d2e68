"""Keeps several workers in step: the chief decides on each step, and the others execute it."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import NamedTuple

import tensorflow as tf

from qa_keras.errors import ConfigError, TrainingError
from qa_keras.training.distribution import DistributionContext
from qa_keras.training.result import RESULT_KEYS, TrainingResult
from qa_keras.training.run import TrainingRun


class Action(IntEnum):
    """What the workers do next. A non-chief worker sends `NONE`."""

    NONE = 0
    STEP = 1
    FINISH = 2
    INTERRUPT = 3


class StepMessage(NamedTuple):
    """What the workers exchange before each step. The chief sets all but `has_signal`.

    Attributes:
        action: What to do next.
        learning_rate: The step's learning rate.
        is_cropped: Whether the step uses cropped windows.
        has_signal: Whether a non-chief worker has received SIGINT or SIGTERM.
    """

    action: Action = Action.NONE
    learning_rate: float = -math.inf
    is_cropped: bool = False
    has_signal: bool = False


def exchange_message(context: DistributionContext, message: StepMessage) -> StepMessage:
    """Merge the messages of all workers. It blocks until each has called it.

    Args:
        context: The cluster.
        message: This worker's message.

    Returns:
        The maximum of each field.
    """
    action, learning_rate, is_cropped, has_signal = context.all_reduce_max(message)
    return StepMessage(Action(int(action)), learning_rate, bool(is_cropped), bool(has_signal))


def broadcast_result(
    context: DistributionContext, run: TrainingRun, result: TrainingResult | None
) -> TrainingResult:
    """Send the chief's result to all workers, which need not have access to its files.

    Args:
        context: The cluster.
        run: This worker's run.
        result: The result on the chief, and None on the other workers.

    Returns:
        The chief's result.
    """
    values = list(result.to_dict().values()) if result else [0.0] * len(RESULT_KEYS)
    exact_match, f1, best_step, steps, examples, minutes, parameters = context.all_reduce_max(
        values
    )
    return TrainingResult(
        run.directory.path.absolute(),
        exact_match,
        f1,
        int(best_step),
        int(steps),
        int(examples),
        minutes,
        int(parameters),
    )


def check_workers_agree(context: DistributionContext, run: TrainingRun) -> None:
    """Check that all workers have the same settings, data and checkpoint.

    Args:
        context: The cluster.
        run: This worker's run.

    Raises:
        ConfigError: If they don't.
    """
    value_by_description = {
        "settings": run.config.remove_local_paths(),
        "data": run.data.fingerprints,
        f"checkpoints; they must all have access to the same {run.directory.path}": run.state.step,
    }
    for description, value in value_by_description.items():
        digest = zlib.crc32(repr(value).encode())
        if sum(context.all_reduce_max([digest, -digest])):  # The maximum minus the minimum.
            raise ConfigError(f"the workers have different {description}")


@contextmanager
def wrap_connection_errors() -> Iterator[None]:
    """Convert the failure of a collective operation within the block to a `TrainingError`."""
    try:
        yield
    except tf.errors.UnavailableError, tf.errors.AbortedError:
        raise TrainingError(
            "lost contact with a worker; repeat the same command on each worker to resume"
        ) from None
