"""A reader with a no-answer output and no network."""

import numpy as np

from qa_keras import Config, Example, Reader
from qa_keras.inference.scorer import SpanLogits
from qa_keras.text.tokenization import tokenize

CONFIG = Config(no_answer_output=True, max_answer_len=1)
LOGIT_BY_WORD = {"strong": 4.0, "fair": 1.0, "weak": -1.0, "faint": -2.0}
# By default the reader abstains on the last two, one of them wrongly.
EXAMPLES = [
    Example("correct", "Which?", "x strong", ["strong"]),
    Example("incorrect", "Which?", "x strong y", ["y"]),
    Example("refused", "Which?", "x weak", ["weak"]),
    Example("unanswerable", "Which?", "x faint", []),
]


class WordScorer:
    """Looks up both logits of each word in `LOGIT_BY_WORD`, and adds `shift`."""

    def __init__(self, shift=0.0):
        self.shift = shift

    def score(self, pairs, progress=False):
        return [
            SpanLogits(
                offsets, np.array([[LOGIT_BY_WORD.get(w, -30.0) + self.shift for w in words]] * 2)
            )
            for words, offsets in (tokenize(context) for _, context in pairs)
        ]


def build_reader(**arguments):
    return Reader(WordScorer(), CONFIG, **arguments)
