import re
import shutil
import sys
from pathlib import Path

import pytest

from qa_keras import FileFormatError
from qa_keras.text.word_vectors import read_vectors
from qa_keras.utils.cache import load_or_compute
from tests.helpers import ROOT, run_process

CACHE = Path("cache")


def read_content(content):
    Path("v.txt").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_vectors(Path("v.txt"), CACHE)


@pytest.mark.parametrize(
    "content",
    [
        "the 1 2.5 -3\n7 4e-1 5 6\n",
        "\ufeffthe 1 2.5 -3\r\n\r\n7 4e-1 5 6",
        "the 1 2.5 -3\r7 4e-1 5 6\r",
        "2 3\nthe 1 2.5 -3 \n7 4e-1 5 6 \n",
        "the\t1\t2.5\t-3\n7\t4e-1\t5\t6\n",
    ],
)
def test_vector_size_is_inferred_from_file(content):
    vectors = read_content(content)
    assert vectors.words == ["", "the", "7"]
    assert vectors.matrix.ravel() == pytest.approx([0, 0, 0, 1, 2.5, -3, 0.4, 5, 6])


def test_words_may_contain_spaces():
    words = [". . .", "a\u00a01", "\u0085", "at home"]
    assert read_content("".join(f"{word} 1 2\n" for word in words)).words[1:] == words


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a 1 2\nb 1\n", "line 2: expected 2 numbers; received 1"),
        ("a 1 2\nb 1 2 3\n", "line 2: expected 2 numbers; received 3"),
        ("a 1 2\n\nb 1 x\n", "line 3: could not convert"),
        ("a 1 2\n\nb 1 nan\n", "line 3: a number is not finite"),
        ("3 2\na 1 2\n", "truncated after 1 of 3 words"),
        ("hello there\n", "line 1: expected a word and then its numbers"),
        (b"a 1 2\n\xe9 1 2\n", "line 2: not UTF-8"),
        ("", "contains no word vectors"),
    ],
)
def test_invalid_row_error_names_line(content, message):
    with pytest.raises(FileFormatError, match=re.escape(message)):
        read_content(content)


def test_changed_file_is_read_again():
    assert read_content("a 1 2\n").matrix[1, 1] == 2
    assert read_content("a 1 3\n").matrix[1, 1] == 3


def test_cache_entry_is_reused_until_damaged():
    def load_value(value):
        header, _ = load_or_compute(CACHE, "kind", "digest", lambda: ({"value": value}, {}))
        return header["value"]

    assert [load_value(1), load_value(2)] == [1, 1]
    (CACHE / "kind-digest.npz").write_bytes(b"PK")
    assert load_value(3) == 3


def test_tokenizer_source_change_invalidates_cache():
    shutil.copytree(ROOT / "qa_keras", "qa_keras", ignore=shutil.ignore_patterns("*.npz"))
    script = (
        "import pathlib, sys; from qa_keras.utils.cache import load_or_compute; "
        "compute = lambda: ({'value': sys.argv[1]}, {}); "
        "print(load_or_compute(pathlib.Path('cache'), 'tokens', 'digest', compute)[0]['value'])"
    )

    def load_value(value):
        return run_process([sys.executable, "-c", script, value]).json

    assert [load_value(1), load_value(2)] == [1, 1]
    with Path("qa_keras/text/tokenization.py").open("a") as source:
        source.write("# Modified.\n")
    assert load_value(3) == 3
