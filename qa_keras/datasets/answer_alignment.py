"""Locates each training answer in its context, correcting wrong or missing offsets."""

import logging
from collections.abc import Sequence

from qa_keras.datasets.example import Example, ReferenceAnswer
from qa_keras.errors import InvalidInputError
from qa_keras.text.tokenization import has_tokens

log = logging.getLogger(__name__)

_MAX_LISTED_IDS = 3


def align_answer(answer: ReferenceAnswer, context: str) -> ReferenceAnswer | None:
    """Find the occurrence of an answer's text that is nearest to its offset.

    Args:
        answer: An answer whose `start` may be wrong.
        context: The text to search.

    Returns:
        The answer with a verified `start`, or None if it has no tokens or does not occur.
    """
    if not has_tokens(answer.text):
        return None
    offset = min(max(answer.start, 0), len(context))
    for text in (answer.text, answer.text.strip()):
        candidates = (context.rfind(text, 0, offset + len(text)), context.find(text, offset))
        if starts := [start for start in candidates if start >= 0]:
            return ReferenceAnswer(text, min(starts, key=lambda start: abs(start - offset)))
    return None


def align_example(example: Example) -> Example | None:
    """Move the first answer that occurs in the context to index 0, with a verified offset.

    Args:
        example: A labeled or unlabeled example.

    Returns:
        The aligned example, or None if the question is empty or no answer occurs in the context.
    """
    if example.answers and has_tokens(example.question):
        for index, answer in enumerate(example.answers):
            if aligned := align_answer(answer, example.context):
                if index == 0 and aligned == answer:
                    return example
                others = example.answers[:index] + example.answers[index + 1 :]
                return example._replace(answers=(aligned, *others))
    return None


def prepare_example(
    example: Example, keep_unanswerable: bool = False, keep_unlabeled: bool = False
) -> Example | None:
    """Prepare one example for training.

    Args:
        example: Any example.
        keep_unanswerable: Whether the model can train on a question without an answer.
        keep_unlabeled: Whether a teacher labels the examples whose `answers` is None.

    Returns:
        The result of `align_example` if it has answers, or else the example itself. None if it
        can't be trained on.
    """
    if example.answers:
        return align_example(example)
    is_kept = keep_unlabeled if example.answers is None else keep_unanswerable
    has_text = has_tokens(example.question) and has_tokens(example.context)
    return example if is_kept and has_text else None


def filter_training_examples(
    examples: Sequence[Example],
    source: object,
    keep_unanswerable: bool = False,
    keep_unlabeled: bool = False,
) -> list[Example]:
    """Align the examples that can be trained on, drop the others, and log the counts.

    Args:
        examples: The training examples.
        source: The file or the argument that messages name.
        keep_unanswerable: As for `prepare_example`.
        keep_unlabeled: As for `prepare_example`.

    Returns:
        The result of `prepare_example` for each usable example.

    Raises:
        InvalidInputError: If no example with an answer or a teacher is usable, or most are not.
    """
    usable: list[Example] = []
    realigned_ids: list[str] = []
    unusable_ids: list[str] = []
    unanswerable_ids: list[str] = []
    for example in examples:
        if example.answers == () and not keep_unanswerable:
            unanswerable_ids.append(example.id)
        elif (aligned := prepare_example(example, keep_unanswerable, keep_unlabeled)) is None:
            unusable_ids.append(example.id)
        else:
            usable.append(aligned)
            if aligned != example:
                realigned_ids.append(example.id)
    if len(unusable_ids) > len(usable) or all(example.answers == () for example in usable):
        raise InvalidInputError(
            f"{source}: too few usable training examples: most questions are empty or have no "
            f"answer that occurs in their context: "
            f"{_format_id_summary(unusable_ids or [example.id for example in examples])}"
        )
    for ids, description in (
        (realigned_ids, "answers moved to the nearest occurrence of their text"),
        (unusable_ids, "questions skipped as empty, or with no answer in their context"),
        (unanswerable_ids, "unanswerable questions skipped, as `no_answer_output` is off"),
    ):
        if ids:
            log.warning("%s: %s: %s", source, description, _format_id_summary(ids))
    return usable


def _format_id_summary(ids: list[str]) -> str:
    ellipsis = ", ..." if len(ids) > _MAX_LISTED_IDS else ""
    return f"{len(ids):,} ({', '.join(ids[:_MAX_LISTED_IDS])}{ellipsis})"
