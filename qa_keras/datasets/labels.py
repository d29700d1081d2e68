"""The keys and the special values of a training batch's labels."""

# The keys of the labels for distillation. Without a teacher, the labels are the spans alone.
SPANS = "spans"  # The answer's first and last token, [batch, 2].
TEACHER_LOGITS = "teacher_logits"  # [batch, 2, window tokens].
# With `no_answer_output`: the target probability of a start and of an end in the window,
# [batch, 2], or `UNKNOWN_PROBABILITY`.
ANSWER_PROBABILITIES = "answer_probabilities"

NO_ANSWER = -1  # Both indices of the span of a window without an answer.
UNLABELED = -2  # Both indices of the span of an example that only the teacher labels.
UNKNOWN_PROBABILITY = -1.0
