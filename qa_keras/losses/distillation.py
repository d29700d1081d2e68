"""The knowledge distillation losses (Hinton et al. 2015)."""

from keras import ops

from qa_keras.arrays import MASKED_LOGIT, Tensor
from qa_keras.losses.no_answer import compute_answer_cross_entropy

# The span term's weight in a window without an answer, where it trains the forced answer.
_MIN_SPAN_WEIGHT = 0.3
_NO_ANSWER_WEIGHT = 1.5


def compute_kl_divergence(
    teacher_logits: Tensor, student_logits: Tensor, temperature: float
) -> Tensor:
    """Compute T^2 KL(teacher || student) at temperature T, summed over the start and the end.

    Args:
        teacher_logits: [batch, 2, window tokens].
        student_logits: [batch, 2, tokens]. A transformer's also cover its question, after the
            window; the teacher gives those tokens no probability.
        temperature: T, which divides both sets of logits.

    Returns:
        Each row's loss, [batch].
    """
    padding = [[0, 0], [0, 0], [0, ops.shape(student_logits)[-1] - ops.shape(teacher_logits)[-1]]]
    teacher_logits = ops.pad(teacher_logits, padding, constant_values=MASKED_LOGIT)
    teacher_log_probabilities = ops.log_softmax(teacher_logits / temperature)
    log_ratios = teacher_log_probabilities - ops.log_softmax(student_logits / temperature)
    return temperature**2 * ops.sum(ops.exp(teacher_log_probabilities) * log_ratios, axis=(1, 2))


def compute_two_part_loss(
    teacher_logits: Tensor, answer_probabilities: Tensor, student_logits: Tensor, temperature: float
) -> Tensor:
    """Distill the span's distribution given an answer, and the probability that there is one.

    Args:
        teacher_logits: [batch, 2, window tokens].
        answer_probabilities: The target probability of an answer at temperature T, [batch, 2].
            Where it is negative, only the span's distribution is distilled.
        student_logits: Logits relative to the no-answer logit, [batch, 2, tokens].
        temperature: T, which divides both sets of logits.

    Returns:
        Each row's loss, [batch]: `compute_kl_divergence`, with a weight from 0.3 to 1 that grows
        with the probability of an answer, plus 1.5 T^2 times the binary cross entropy.
    """
    is_known = ops.greater_equal(answer_probabilities, 0)
    probabilities = ops.where(is_known, answer_probabilities, 1.0)
    span_weights = _MIN_SPAN_WEIGHT + (1 - _MIN_SPAN_WEIGHT) * ops.mean(probabilities, axis=1)
    span_losses = span_weights * compute_kl_divergence(teacher_logits, student_logits, temperature)
    entropies = compute_answer_cross_entropy(probabilities, student_logits / temperature)
    no_answer_losses = ops.sum(ops.where(is_known, entropies, 0.0), axis=1)
    return span_losses + _NO_ANSWER_WEIGHT * temperature**2 * no_answer_losses
