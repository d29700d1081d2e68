"""Validation of the arguments of `Reader`'s methods."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from qa_keras import ConfigError, InvalidInputError, QaError, Reader
from tests.helpers import (
    COMPACT_ENCODER_PATH,
    COMPACT_PATH,
    SAVED_READER_PATH,
)

QUESTION, CONTEXT = "Who patented it?", "Bell patented the telephone in 1876."


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"encoder": "/no/such/directory"}, "encoder=/no/such/directory"),
        ({"encoder": "other"}, "encoder=other`: .*fails its checksum"),
        (
            {"path": SAVED_READER_PATH, "encoder": COMPACT_ENCODER_PATH},
            "encoder=.*only to a compact reader",
        ),
        ({"encoder": 0}, "`encoder` must be a path"),
        ({"path": None}, "`path` must be a path"),
        ({"path": b"run"}, "`path` must be a path"),
        ({"path": [SAVED_READER_PATH, 3]}, r"`path\[1\]` must be a path"),
        ({"path": []}, "`path` is empty"),
        ({"cache_dir": False}, "`cache_dir` must be a path"),
        ({"cache_dir": "a\0"}, "`cache_dir` must be a path"),
        ({"thread_count": 0}, "`thread_count` must be at least 1"),
        ({"thread_count": "2"}, "`thread_count` must be an integer"),
        ({"thread_count": 10**6}, "`thread_count` must be at most"),
        ({"batch_size": "2"}, "batch_size`? must be"),
    ],
)
def test_load_rejects_invalid_argument_with_warm_cache(compact_reader, arguments, message):
    shutil.copytree(COMPACT_ENCODER_PATH, "other")
    Path("other/config.json").write_text("{}")
    with pytest.raises(QaError, match=message):
        Reader.load(**{"path": COMPACT_PATH} | arguments)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("answer", (None, CONTEXT), "`question` must be a str"),
        ("answer", (QUESTION, [CONTEXT]), "`context` must be a str"),
        ("answer_all", (None,), "`pairs` must be an iterable"),
        ("answer_all", (zip([QUESTION], CONTEXT, strict=False),), "`pairs`: a str"),
        ("answer_all", (zip("Où?", [CONTEXT], strict=False),), "`pairs`: a str"),
        ("answer_all", (list(zip([QUESTION] * 2, CONTEXT, strict=False)),), "`pairs`: a str"),
        ("top_answers", (QUESTION, b"text"), "`context` must be a str"),
        ("top_answers", (QUESTION, CONTEXT, 2.5), "`k` must be an integer"),
        ("top_answers", (QUESTION, CONTEXT, True), "`k` must be an integer"),
        ("search", (QUESTION, {"a": CONTEXT}, "3"), "`k` must be an integer"),
        ("search", (None, {}), "`question` must be a str"),
        ("search", (QUESTION, {"a": None}), r"`documents\['a'\]` must be a str"),
        ("from_export", (None, print), "`description` must be"),
        ("from_export", ("{}", None), "`run` must be callable"),
    ],
)
def test_methods_reject_invalid_arguments(compact_reader, method, arguments, message):
    error_type = ConfigError if message.startswith(("`k`", "`desc", "`run")) else InvalidInputError
    with pytest.raises(error_type, match=message):
        getattr(compact_reader, method)(*arguments)


def test_unusual_valid_arguments_are_accepted(compact_reader):
    pairs = zip(["?", "?"], np.array(["7", CONTEXT]), strict=True)
    assert compact_reader.answer_all(pairs)[0].text == "7"
    assert compact_reader.answer(QUESTION, "7").text == "7"
    assert compact_reader.search(QUESTION, {3: CONTEXT}, k=np.int64(1))[0].source == 3
    assert compact_reader.top_answers(QUESTION, CONTEXT, k=10**30)
    assert Reader.load(iter([COMPACT_PATH]), encoder="", cache_dir="")
