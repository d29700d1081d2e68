"""Loads each model family's pretrained vocabulary. The loaders have one common signature."""

import logging
from pathlib import Path

from qa_keras.config import Config
from qa_keras.encoders.checkpoint import read_encoder
from qa_keras.errors import ConfigError
from qa_keras.text.vocabulary import Vocabulary
from qa_keras.text.word_vectors import WordVectors, read_vectors

log = logging.getLogger(__name__)


def load_glove_vocabulary(config: Config, glove_path: Path | None, cache_dir: Path) -> Vocabulary:
    """Load the frozen vectors of a word model.

    Args:
        config: The model's configuration.
        glove_path: A text file of word vectors, or None for no frozen vectors.
        cache_dir: The directory that caches the parsed file.

    Returns:
        A vocabulary without learned words.

    Raises:
        ConfigError: If the file's vector size is not `config.embedding_size`, or if there is no
            file and the model has no other word representation.
        FileFormatError: If the file is malformed.
    """
    if glove_path is None:
        if config.is_neural and not (config.learned_words or config.char_filters):
            raise ConfigError(
                "the model has no word representation with `learned_words=0` and "
                "`char_filters=0`; give `glove_path`, or set either above 0"
            )
        return Vocabulary(WordVectors.empty(config.embedding_size))
    vectors = read_vectors(glove_path, cache_dir)
    if vectors.size != config.embedding_size:
        raise ConfigError(
            f"{glove_path}: its vectors have size {vectors.size}, but the config has "
            f"`embedding_size={config.embedding_size}`; set `embedding_size={vectors.size}`"
        )
    return Vocabulary(vectors)


def load_encoder_vocabulary(config: Config, glove_path: Path | None, cache_dir: Path) -> Vocabulary:
    """Load the subwords of a transformer's pretrained encoder.

    Args:
        config: The model's configuration, which names the encoder.
        glove_path: Ignored, with a warning.
        cache_dir: Ignored, because the Hugging Face Hub has its own cache.

    Returns:
        The encoder's tokenizer and subword embeddings.

    Raises:
        QaError: As `read_encoder` does.
    """
    if glove_path is not None:
        log.warning("`glove_path` has no effect: %s has its own vectors", config.encoder)
    return read_encoder(config).vocabulary
