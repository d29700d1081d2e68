import pickle

import numpy as np
import pytest

from qa_keras import Example, InvalidInputError


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (None, None),
        ([], ()),
        ("cat", (("cat", -1),)),
        (["cat", "a cat"], (("cat", -1), ("a cat", -1))),
        ([("cat", np.int64(2))], (("cat", 2),)),
        ([{"text": "cat", "answer_start": 2}, {"text": "a"}], (("cat", 2), ("a", -1))),
    ],
)
def test_answers_are_converted_to_tuples(answers, expected):
    example = Example(7, "Who?", "a cat", answers)
    assert example == ("7", "Who?", "a cat", expected, "")
    assert Example(7, "Who?", "a cat")._replace(answers=answers) == example
    assert pickle.loads(pickle.dumps(example)) == example


@pytest.mark.parametrize(
    ("name", "value"),
    [("id", None), ("question", 1), ("context", None), ("answers", 1), ("answers", [("a", "2")])],
)
def test_wrong_type_is_rejected(name, value):
    with pytest.raises(InvalidInputError, match=name):
        Example(**{"id": "1", "question": "Who?", "context": "a cat", name: value})
