import pytest

from qa_keras import InvalidInputError
from qa_keras.datasets.answer_alignment import align_answer, filter_training_examples
from qa_keras.datasets.example import Example, ReferenceAnswer


@pytest.mark.parametrize(
    ("start", "expected"), [(-1, 0), (0, 0), (6, 8), (9, 8), (13, 16), (999, 16)]
)
def test_align_answer_selects_nearest_occurrence(start, expected):
    assert align_answer(ReferenceAnswer("cat", start), "cat and cat and cat") == ("cat", expected)


def test_filter_logs_realigned_and_skipped_ids(caplog):
    examples = [
        Example("aligned", "q", "a cat", (ReferenceAnswer("cat", 2),)),
        Example("misaligned", "q", "a cat", (ReferenceAnswer("cat", 1),)),
        Example("absent", "q", "a cat", (ReferenceAnswer("dog", 2),)),
        Example("blank", "q", " cat", (ReferenceAnswer(" ", 0),)),
        Example("impossible", "q", "a cat", ()),
    ]
    usable = filter_training_examples(examples, "f.json")
    assert [(e.id, e.answers[0].start) for e in usable] == [("aligned", 2), ("misaligned", 2)]
    summaries = [message.rpartition(": ")[2] for message in caplog.messages]
    assert summaries == ["1 (misaligned)", "2 (absent, blank)", "1 (impossible)"]
    with pytest.raises(InvalidInputError, match=r"f.json: too few.*2 \(absent, blank\)"):
        filter_training_examples(examples[1:], "f.json")
