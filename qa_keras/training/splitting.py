"""Selects validation examples that neither a run nor its source was trained on."""

import logging
from collections.abc import Sequence

from qa_keras.datasets.answer_alignment import align_example
from qa_keras.datasets.example import Example, hash_examples
from qa_keras.datasets.splits import (
    Split,
    hash_contexts,
    hash_text,
    partition_examples,
    split_by_hash,
    split_by_shuffle,
)
from qa_keras.errors import InvalidInputError
from qa_keras.storage.run_directory import Checkpoint
from qa_keras.training.arguments import ExampleSet
from qa_keras.training.data import CALIBRATION_FINGERPRINT

log = logging.getLogger(__name__)

DEFAULT_HOLDOUT = 0.1
# The slice for the no-answer threshold: its expected size, and the bounds of its fraction. The
# lower one is the bundled reader's `holdout`, whose articles are the only ones it has not seen.
_CALIBRATION_QUESTION_COUNT, _MIN_CALIBRATION_FRACTION = 2500, 0.025
_MIN_CALIBRATION_QUESTION_COUNT = 100


def split_training_set(
    training_set: ExampleSet,
    holdout: float,
    earlier_splits: Sequence[Split],
    checkpoint: Checkpoint | None,
) -> tuple[list[Example], list[Example]]:
    """Hold out a fraction of the training set.

    Args:
        training_set: The examples to split.
        holdout: The expected fraction of validation examples.
        earlier_splits: The splits of the runs that this one is fine-tuned from.
        checkpoint: The checkpoint of a resumed run, which keeps its split.

    Returns:
        The training examples and the validation examples.

    Raises:
        InvalidInputError: If no context can be held out.
    """
    examples, location = training_set
    if checkpoint:
        training_examples, validation_examples = (
            partition_examples(examples, checkpoint.splits[-1].validated)
            if checkpoint.splits
            else split_by_shuffle(examples, holdout)
        )
        # If either side is empty, the data has changed, which `check_resumable` reports.
        if training_examples and validation_examples:
            return training_examples, validation_examples
    training_examples, validation_examples = split_by_hash(examples, holdout, earlier_splits)
    if validation_examples:
        return training_examples, validation_examples
    if len({example.context for example in examples}) == 1:
        raise InvalidInputError(
            f"{location}: one context can't be split; give `validation_examples`"
        )
    raise InvalidInputError(
        f"{location}: the reader to fine-tune was trained on all of its contexts, "
        "so `holdout` has none to validate on; give `validation_examples`"
    )


def split_calibration_set(
    examples: list[Example], earlier_splits: Sequence[Split], checkpoint: Checkpoint | None
) -> tuple[list[Example], list[Example]]:
    """Hold out a small slice of the training set for the no-answer threshold.

    Args:
        examples: The training examples of a run that validates on other data.
        earlier_splits: The splits of the runs that this one is fine-tuned from.
        checkpoint: The checkpoint of a resumed run, which keeps its slice.

    Returns:
        The training examples, and the slice's labeled examples. Nothing is held out if the slice
        would have too few of those for a fit, or most of the examples.
    """
    if checkpoint:
        if CALIBRATION_FINGERPRINT not in checkpoint.fingerprints:
            return examples, []
        untrained = hash_contexts(examples) - (checkpoint.splits[-1].trained or frozenset())
        training_examples, held_out = partition_examples(examples, untrained)
    else:
        fraction = max(_CALIBRATION_QUESTION_COUNT / len(examples), _MIN_CALIBRATION_FRACTION)
        fraction = min(fraction, DEFAULT_HOLDOUT)
        training_examples, held_out = split_by_hash(examples, fraction, earlier_splits)
    labeled = [example for example in held_out if example.answers is not None]
    is_usable = _MIN_CALIBRATION_QUESTION_COUNT <= len(labeled) <= len(training_examples)
    return (training_examples, labeled) if checkpoint or is_usable else (examples, [])


def exclude_trained_examples(
    validation_set: ExampleSet,
    training_examples: Sequence[Example],
    earlier_splits: Sequence[Split],
    checkpoint: Checkpoint | None,
) -> list[Example]:
    """Remove the validation examples that this run or an earlier one trains on.

    Args:
        validation_set: The user's validation examples.
        training_examples: This run's training examples.
        earlier_splits: The splits of the runs that this one is fine-tuned from.
        checkpoint: The checkpoint of a resumed run.

    Returns:
        The remaining examples. All are kept, with a warning, if no answerable question would
        remain (as in a deliberate overfitting test), or if the resumed run validated on all.
    """
    examples, location = validation_set
    trained_pairs = {(example.question, example.context) for example in training_examples}
    # A context on both sides of an earlier split had different questions on each side.
    trained_digests = {
        digest
        for split in earlier_splits
        if split.trained
        for digest in split.trained - split.validated
    }
    unseen_examples = [
        example
        for example in examples
        if (example.question, example.context) not in trained_pairs
        and not (trained_digests and hash_text(example.context) in trained_digests)
    ]
    overlap_count = len(examples) - len(unseen_examples)
    if not overlap_count:
        return examples
    overlap = f"{location}: {overlap_count:,} of {len(examples):,} questions are also training data"
    was_unfiltered = checkpoint and checkpoint.fingerprints.get("dev") == hash_examples(examples)
    if was_unfiltered or not any(map(align_example, unseen_examples)):
        log.warning("%s, so dev scores overstate accuracy; use `holdout` or other data", overlap)
        return examples
    log.warning("%s, and are excluded from validation", overlap)
    return unseen_examples
