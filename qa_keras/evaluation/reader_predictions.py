"""A reader's answers to a data set, with what the SQuAD 2.0 metrics need besides their texts."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from qa_keras.datasets.example import Example
from qa_keras.evaluation.official_metrics import compute_official_metrics
from qa_keras.inference.scorer import SpanLogits
from qa_keras.reader import Answer, Reader


class ReaderPredictions(NamedTuple):
    """The answers of a reader, by question id.

    Attributes:
        answers: The answer to each question.
        rejected_spans: For each question on which the reader abstained, its best span's text.
    """

    answers: dict[str, Answer]
    rejected_spans: dict[str, str]

    @classmethod
    def from_logits(
        cls,
        reader: Reader,
        examples: Sequence[Example],
        all_logits: Sequence[SpanLogits],
        allow_no_answer: bool | None = None,
        no_answer_threshold: float | None = None,
    ) -> Self:
        """Decode answers.

        Args:
            reader: The reader that decodes.
            examples: Examples with unique ids.
            all_logits: The result of `reader.scorer.score` for `examples`.
            allow_no_answer: As for `Reader.answer`.
            no_answer_threshold: As for `Reader.answer`.

        Returns:
            The predictions.
        """
        answers, rejected_spans = {}, {}
        for example, span_logits in zip(examples, all_logits, strict=True):
            span = reader.decode_best_span(span_logits, example.context)
            answers[example.id] = answer = reader.apply_no_answer_threshold(
                span, allow_no_answer=allow_no_answer, no_answer_threshold=no_answer_threshold
            )
            if answer.text != span.text:
                rejected_spans[example.id] = span.text
        return cls(answers, rejected_spans)

    @property
    def texts(self) -> dict[str, str]:
        """The answer text for each id: the official prediction format."""
        return {question_id: answer.text for question_id, answer in self.answers.items()}

    @property
    def no_answer_probabilities(self) -> dict[str, float]:
        """The probability for each id. Empty if the reader has no no-answer output."""
        return {
            question_id: answer.no_answer_probability
            for question_id, answer in self.answers.items()
            if answer.no_answer_probability is not None
        }

    def compute_metrics(self, examples: Sequence[Example]) -> dict[str, float]:
        """Return the result of `compute_official_metrics` on the answered `examples`."""
        return compute_official_metrics(
            examples, self.texts, self.no_answer_probabilities, self.rejected_spans
        )
