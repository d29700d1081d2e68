import os

import nbformat
from nbclient import NotebookClient

from tests.helpers import ROOT

NOTEBOOK_PATH = ROOT / "notebooks" / "quickstart.ipynb"


def list_outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def test_notebook_has_no_stored_outputs():
    assert list_outputs(nbformat.read(NOTEBOOK_PATH, as_version=4)) == []


def test_notebook_trains_plots_and_answers(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # Ignores the user's kernels and profiles.
        monkeypatch.setenv(variable, str(tmp_path))
    notebook = NotebookClient(nbformat.read(NOTEBOOK_PATH, as_version=4), timeout=600).execute()
    outputs = list_outputs(notebook)
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert outputs[-1].data["text/plain"].startswith("Answer(text=")
