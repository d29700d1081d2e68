"""Tokenizers from vocabulary files, and the options in tokenizer_config.json."""

import json
from pathlib import Path

import pytest

from qa_keras import FileFormatError, ResourceNotFoundError
from qa_keras.encoders.tokenizer import read_tokenizer
from qa_keras.text.subword_vocabulary import SubwordVocabulary
from tests.helpers import DEV
from tests.text.test_full_text import VECTORS, VOCABULARIES, build_description

SUBWORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "\u2028", "a", "A", "é", "e", "##a", "[", "]"]


def write_files(**content_by_stem):
    for stem, content in content_by_stem.items():
        Path(f"{stem}.json").write_text(json.dumps(content))


def load_vocabulary(model_type, apply_options=True):
    description, paths = read_tokenizer(".", "", {"model_type": model_type}, apply_options)
    return SubwordVocabulary.from_tokenizer_json(VECTORS, description, paths[0])


def encode_text(vocabulary, text):
    return [row - 1 for row in vocabulary._encode_texts([text])[0]]


def write_word_piece_vocabulary(line_end="\n"):
    Path("vocab.txt").write_bytes("".join(subword + line_end for subword in SUBWORDS).encode())


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("options", "expected_subwords"),
    [
        ({}, "a ##a e [ [UNK] ]"),
        ({"do_lower_case": False}, "A ##a é [ [UNK] ]"),
        ({"do_lower_case": True, "strip_accents": False}, "a ##a é [ [UNK] ]"),
    ],
)
def test_word_piece_vocabulary_follows_options(options, expected_subwords, line_end):
    write_word_piece_vocabulary(line_end)
    write_files(tokenizer_config=options)
    vocabulary = load_vocabulary("bert")
    assert [SUBWORDS[i] for i in encode_text(vocabulary, "Aa é [SEP]")] == expected_subwords.split()
    assert vocabulary.special_token_ids == ([3], [4], [4])


@pytest.mark.parametrize(
    "files",
    [
        {"added_tokens": {"covid": 12}},
        {"tokenizer_config": {"added_tokens_decoder": {"12": {"content": "covid"}}}},
    ],
)
def test_added_and_renamed_special_tokens_keep_their_ids(files):
    write_word_piece_vocabulary()
    write_files(special_tokens_map={"cls_token": {"content": "[PAD]"}}, **files)
    vocabulary = load_vocabulary("electra")
    assert encode_text(vocabulary, "a Covid") == [5, 12]
    assert vocabulary.special_token_ids.before == [1]


@pytest.mark.parametrize("add_prefix_space", [False, True])
def test_bpe_files_give_the_ids_of_tokenizer_json(add_prefix_space):
    model, expected = build_description("byte_level")["model"], VOCABULARIES["byte_level"]
    Path("merges.txt").write_text("\n".join(["#version: 0.2", *model["merges"], ""]), "utf-8")
    options = {"add_prefix_space": add_prefix_space, "do_lower_case": True}
    write_files(vocab=model["vocab"], tokenizer_config=options)
    vocabulary = load_vocabulary("roberta")
    assert vocabulary.special_token_ids == expected.special_token_ids
    for text in (DEV[0].context, "didn't (1876).\n\nCafé </s> 東京"):
        assert encode_text(vocabulary, text) == encode_text(expected, " " * add_prefix_space + text)


def test_options_override_tokenizer_json_only_on_request():
    description = build_description("word_piece")
    write_files(tokenizer=description, tokenizer_config={"do_lower_case": False})
    ids = description["model"]["vocab"]
    assert encode_text(load_vocabulary("bert"), "A") == [ids["A"]]
    assert encode_text(load_vocabulary("bert", apply_options=False), "A") == [ids["a"]]


@pytest.mark.parametrize(
    ("model_type", "options", "error_type", "expected_message"),
    [
        ("roberta", {}, ResourceNotFoundError, "no tokenizer.json, and no vocab.json"),
        ("xlm-roberta", {}, FileFormatError, "type xlm-roberta needs"),
        ("bert", {"tokenizer_class": "BertJapaneseTokenizer"}, FileFormatError, "BertJapanese"),
        ("bert", {"cls_token": "<s>"}, FileFormatError, "lacks the token <s>"),
        ("bert", {"added_tokens_decoder": [1]}, FileFormatError, "damaged"),
        ("bert", [], FileFormatError, "tokenizer_config.json: damaged"),
    ],
)
def test_unusable_tokenizer_is_rejected(model_type, options, error_type, expected_message):
    write_word_piece_vocabulary()
    write_files(tokenizer_config=options)
    with pytest.raises(error_type, match=expected_message):
        load_vocabulary(model_type)
