from pathlib import Path

import pytest

from qa_keras import Config, ConfigError, Example, ResourceNotFoundError, build_vocabulary
from qa_keras.preprocessing.model_families import build_batcher
from qa_keras.text.corpus import Corpus
from qa_keras.text.subword_vocabulary import SubwordVocabulary
from tests.helpers import write_encoder

EXAMPLES = [
    Example("usable", "the zork", "the zork", ["zork"]),
    Example("skipped_in_training", "blip", "blip", ["absent"]),
]


@pytest.fixture
def glove_path():
    Path("glove.txt").write_text("the 0.1 0.2\n")
    return "glove.txt"


def test_words_without_vectors_are_learned(glove_path):
    vocabulary = build_vocabulary(Config(embedding_size=2, learned_words=9), EXAMPLES, glove_path)
    assert (vocabulary.vectors.words, vocabulary.learned_words) == (["", "the"], ["zork"])


def test_all_words_are_learned_without_glove():
    assert build_vocabulary(Config(learned_words=9), EXAMPLES).learned_words == ["the", "zork"]


def test_config_without_word_representation_is_rejected():
    with pytest.raises(ConfigError, match="`glove_path`"):
        build_vocabulary(Config(), EXAMPLES)


def test_vector_size_mismatch_is_rejected(glove_path):
    with pytest.raises(ConfigError, match="`embedding_size=2`"):
        build_vocabulary(Config(embedding_size=50), EXAMPLES, glove_path)


def test_missing_glove_file_is_rejected():
    with pytest.raises(ResourceNotFoundError, match="missing"):
        build_vocabulary(Config(), EXAMPLES, "missing.txt")


def test_transformer_uses_encoder_subwords_and_ignores_glove():
    write_encoder(Path("encoder"))
    config = Config(model="transformer", encoder="encoder", context_len=64)
    assert isinstance(build_vocabulary(config, EXAMPLES, "missing.txt"), SubwordVocabulary)


def test_vocabulary_of_another_family_is_rejected():
    vocabulary = build_vocabulary(Config(learned_words=9), EXAMPLES)
    with pytest.raises(ConfigError, match="`vocabulary`"):
        build_batcher(Corpus.from_pairs([("a", "b")]), vocabulary, Config(model="transformer"))
