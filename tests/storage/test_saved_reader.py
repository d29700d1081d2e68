"""Damaged and incompatible saved readers."""

import json
import zipfile

import numpy as np
import pytest

from qa_keras import (
    FileFormatError,
    Reader,
)
from qa_keras.text.word_vectors import WordVectors
from qa_keras.utils.archives import read_archive, write_archive


def test_load_rejects_newer_format(run_copy):
    path = run_copy / "best_checkpoint" / "reader.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(FileFormatError, match=r"reader\.json: has format 99.*upgrade"):
        Reader.load(run_copy)


@pytest.mark.parametrize("name", ["weights.npz", "vectors.npz"])
@pytest.mark.parametrize(
    "corrupt", [lambda b: b[:-99], lambda b: b[:-9000] + bytes(400) + b[-8600:]]
)
def test_load_rejects_corrupt_archive(run_copy, name, corrupt):
    path = run_copy / "best_checkpoint" / name
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(FileFormatError, match=f"{name}: damaged"):
        Reader.load(run_copy)


def test_load_rejects_wrong_weight_shape(run_copy):
    path = run_copy / "best_checkpoint" / "weights.npz"
    header, weights = read_archive(path)
    write_archive(path, header, weights | {"bidaf/end/kernel": np.zeros(3)})
    with pytest.raises(FileFormatError, match=r"'bidaf/end/kernel' has shape \(3,\)"):
        Reader.load(run_copy)


def test_load_rejects_wrong_vector_size(run_copy):
    write_archive(run_copy / "best_checkpoint" / "vectors.npz", *WordVectors.empty(2).to_archive())
    with pytest.raises(FileFormatError, match=r"vectors\.npz: the matrix has shape"):
        Reader.load(run_copy)


def test_load_rejects_pickled_array(run_copy):
    path = run_copy / "best_checkpoint" / "weights.npz"
    with zipfile.ZipFile(path, "a") as archive, archive.open("object.npy", "w") as member:
        np.save(member, np.array([{}]))
    with pytest.raises(FileFormatError, match=r"damaged.*allow_pickle=False"):
        Reader.load(run_copy)
