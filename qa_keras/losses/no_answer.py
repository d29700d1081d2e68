"""Extends any span loss to questions without an answer.

The logits are relative to a no-answer logit of 0, so a softmax over 0 and a window's logits
factors into the probability that there is an answer, and the span's distribution given one. A span
loss trains the second factor, and a binary cross entropy the first.
"""

from collections.abc import Callable

from keras import ops

from qa_keras.arrays import Tensor
from qa_keras.datasets.labels import NO_ANSWER

type TermsFunction = Callable[[Tensor, Tensor], dict[str, Tensor]]


def compute_masked_terms(
    compute_terms: TermsFunction, spans: Tensor, logits: Tensor, no_answer_output: bool
) -> dict[str, Tensor]:
    """Compute a span loss on the rows that have an answer, and the no-answer loss.

    Args:
        compute_terms: Maps spans and logits to named values, each [batch]. It only receives
            valid spans.
        spans: True token indices, [batch, 2]; or `NO_ANSWER` or `UNLABELED`.
        logits: Start and end logits, [batch, 2, tokens].
        no_answer_output: Whether to add `loss_no_answer`.

    Returns:
        Named values, each [batch]. In a row without a span, the span loss's `loss_...` terms are
        0, and its other values are their mean over the rows with one.
    """
    spans = ops.cast(spans, "int32")
    has_span = spans[:, 0] >= 0
    # The predicted start never triggers the batchwise loss's mask, which would affect other rows.
    placeholders = ops.cast(ops.argmax(logits[:, :1], axis=-1), "int32")
    terms = compute_terms(ops.where(has_span[:, None], spans, placeholders), logits)
    span_count = ops.maximum(ops.sum(ops.cast(has_span, "float32")), 1.0)
    for name, values in terms.items():
        masked = ops.where(has_span, values, 0.0)
        mean = ops.sum(masked) / span_count
        terms[name] = masked if name.startswith("loss_") else ops.where(has_span, values, mean)
    if no_answer_output:
        targets = ops.cast(has_span, "float32")[:, None]
        losses = ops.sum(compute_answer_cross_entropy(targets, logits), axis=1)
        terms["loss_no_answer"] = ops.where(spans[:, 0] >= NO_ANSWER, losses, 0.0)
    return terms


def compute_answer_cross_entropy(probabilities: Tensor, logits: Tensor) -> Tensor:
    """Compute the binary cross entropy of the prediction that a window has an answer.

    Args:
        probabilities: The target probability of an answer, which broadcasts to [batch, 2].
        logits: Start and end logits, relative to the no-answer logit, [batch, 2, tokens].

    Returns:
        The loss of the start and of the end, [batch, 2].
    """
    log_odds = ops.logsumexp(logits, axis=-1)
    return probabilities * ops.softplus(-log_odds) + (1 - probabilities) * ops.softplus(log_odds)
