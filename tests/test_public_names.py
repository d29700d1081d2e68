"""The names that the top-level package exports."""

import sys

import qa_keras
from tests.helpers import ROOT, run_process


def test_every_export_is_listed_and_resolves():
    assert set(qa_keras._MODULE_BY_LAZY_EXPORT) <= set(qa_keras.__all__) <= set(dir(qa_keras))
    assert all(getattr(qa_keras, name).__name__ == name for name in qa_keras.__all__)
    assert not hasattr(qa_keras, "absent")


def test_resolving_exports_does_not_import_native_runtimes():
    program = (
        "import json, sys; from qa_keras import Config, Reader, configure_process, export_reader;"
        "print(json.dumps([*{'keras', 'tensorflow', 'onnxruntime'} & sys.modules.keys()]))"
    )
    assert run_process([sys.executable, "-c", program], cwd=ROOT).json == []
