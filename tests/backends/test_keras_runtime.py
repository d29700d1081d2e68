"""Sizing TensorFlow's thread pools without environment variables."""

import os
from unittest import mock

import pytest

from qa_keras.backends import keras_runtime
from qa_keras.utils import hardware


@pytest.mark.parametrize(
    ("thread_count", "environment", "program_size", "expected"),
    [
        (None, {}, 0, [4]),
        (None, {"TF_NUM_INTRAOP_THREADS": "7"}, 0, []),
        (None, {}, 7, []),
        (6, {"TF_NUM_INTRAOP_THREADS": "7"}, 7, [3]),
    ],
)
def test_intra_op_size_follows_precedence(
    monkeypatch, thread_count, environment, program_size, expected
):
    monkeypatch.setattr(hardware, "CPU_COUNT", 8)
    monkeypatch.setattr(keras_runtime, "is_tensorflow_started", lambda: False)
    with (
        mock.patch("tensorflow.config.threading") as threading,
        mock.patch.dict(os.environ, environment, clear=True),
        hardware.requested_thread_count.set(thread_count),
    ):
        threading.get_intra_op_parallelism_threads.return_value = program_size
        keras_runtime._size_thread_pools()
        assert dict(os.environ) == environment
    calls = threading.set_intra_op_parallelism_threads.call_args_list
    assert [call.args[0] for call in calls] == expected
