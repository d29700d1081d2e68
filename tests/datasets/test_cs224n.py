import gzip
import json
from pathlib import Path

import pytest

from qa_keras.datasets.example import Example, ReferenceAnswer
from qa_keras.datasets.loading import load_examples
from qa_keras.datasets.squad import write_examples
from qa_keras.errors import FileFormatError
from qa_keras.text.tokenization import find_covering_span, tokenize
from tests.helpers import DEV, TRAIN, write_vectors

FILES = {
    "context": "the café sells tea , and tea\nline\u2028break new\xa0york is big\n",
    "question": "what is sold last ?\nwhat is big ?\n",
    "span": "6 6\n2 3\n",
}
EXPECTED = [
    Example(
        "1", "what is sold last ?", "the café sells tea , and tea", (ReferenceAnswer("tea", 25),)
    ),
    Example(
        "2",
        "what is big ?",
        "line\u2028break new\xa0york is big",
        (ReferenceAnswer("new\xa0york", 11),),
    ),
]


def write_files(files, name="dev", encode=str.encode, suffix=""):
    for part, text in files.items():
        Path(f"{name}.{part}{suffix}").write_bytes(encode(text))


def to_cs224n_text(examples):
    lines = {"context": [], "question": [], "span": []}
    for example in examples:
        (tokens, offsets), (text, start) = tokenize(example.context), example.answers[0]
        lines["context"].append(" ".join(tokens).lower())
        lines["question"].append(" ".join(tokenize(example.question)[0]).lower())
        lines["span"].append("{} {}".format(*find_covering_span(offsets, start, start + len(text))))
    return {part: "\n".join(column) + "\n" for part, column in lines.items()}


@pytest.mark.parametrize("part", FILES)
@pytest.mark.parametrize(
    ("encode", "suffix"),
    [
        (str.encode, ""),
        (lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), ""),
        (lambda text: text.replace("\n", "\r").rstrip().encode(), ""),
        (lambda text: gzip.compress(f"{text}\n \n".encode()), ".gz"),
    ],
)
def test_any_file_loads_the_whole_dataset(part, encode, suffix):
    write_files(FILES, encode=encode, suffix=suffix)
    assert load_examples(Path(f"dev.{part}{suffix}")) == EXPECTED


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"span": "6 6\n"}, "dev.span: line counts differ: dev.context has 2"),
        ({"question": "a\n\nb"}, "dev.question has 3"),
        ({"span": "6 6\n1 6"}, "dev.span, line 2: 1 to 6 is not a span of the 6-token context"),
        ({"span": "2 1\n1 1"}, "dev.span, line 1: 2 to 1 is not a span"),
        ({"span": "6\n1 1"}, "dev.span, line 1: expected a first and a last token index"),
        (dict.fromkeys(FILES, ""), "contains no questions"),
    ],
)
def test_inconsistent_files_are_rejected(changes, message):
    write_files(FILES | changes)
    with pytest.raises(FileFormatError, match=message):
        load_examples(Path("dev.context"))


def test_suffixes_may_be_uppercase():
    write_files({part.upper(): text for part, text in FILES.items()})
    assert load_examples(Path("dev.CONTEXT")) == EXPECTED


@pytest.fixture
def ngram_flags():
    write_files(to_cs224n_text(DEV))
    return ["--mode=official_eval", "--experiment=ngram", "--json_in_path=dev.question"]


def test_training_finds_files_in_data_directory_and_prefers_json(cli):
    write_files(to_cs224n_text(TRAIN), "train")
    write_files(to_cs224n_text(DEV))
    flags = ["--experiment=baseline", "--hidden_size=4", "--data_dir=.", "--max_steps=2"]
    flags.append(f"--glove_path={write_vectors(Path('v.txt'))}")
    assert cli(*flags).json["steps"] == 2
    assert load_examples("experiments/baseline/dev.json") == load_examples("dev.span")
    write_examples(Path("dev-v1.1.json"), DEV)
    assert "--dev_path=dev.context" in cli(*flags).err


def test_score_matches_official_eval(cli, ngram_flags):
    metrics = cli(*ngram_flags).json
    scored = cli("--mode=score", "--json_in_path=dev.span", "--predictions_path=predictions.json")
    assert scored.json == metrics
    assert metrics["f1"] > 0


def test_output_cannot_overwrite_sibling_file(cli, ngram_flags):
    assert "is also an input" in cli(*ngram_flags, "--json_out_path=dev.span").error


def test_examples_without_span_file_are_answered_but_not_scored(cli, ngram_flags):
    Path("dev.span").unlink()
    assert cli(*ngram_flags).out == ""
    assert len(json.loads(Path("predictions.json").read_text())) == len(DEV)
