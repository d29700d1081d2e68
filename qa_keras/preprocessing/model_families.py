"""The table of model families: how each kind of model is preprocessed. Needs no TensorFlow."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from qa_keras.config import Config
from qa_keras.errors import ConfigError
from qa_keras.preprocessing.batcher import Batcher, InputSpec
from qa_keras.preprocessing.subword_batcher import SubwordBatcher
from qa_keras.preprocessing.vocabulary_sources import load_encoder_vocabulary, load_glove_vocabulary
from qa_keras.preprocessing.word_batcher import WordBatcher
from qa_keras.text.corpus import Corpus
from qa_keras.text.subword_vocabulary import SubwordVocabulary
from qa_keras.text.vocabulary import Vocabulary


class ModelFamily(NamedTuple):
    """The preprocessing that a group of architectures has in common.

    Attributes:
        matches: Returns whether a configuration belongs to the family.
        batcher_type: The class that builds its input batches.
        load_vocabulary: Loads its pretrained vocabulary, given a configuration, a GloVe path or
            None, and a cache directory.
        uses_subwords: Whether its tokens are subwords, whose logits must be merged into words.
        has_attention_maps: Whether its models expose context-to-question attention weights.
    """

    matches: Callable[[Config], bool]
    batcher_type: type[Batcher]
    load_vocabulary: Callable[[Config, Path | None, Path], Vocabulary]
    uses_subwords: bool
    has_attention_maps: bool


# The first match applies. The word family is last, and includes user-defined models.
MODEL_FAMILIES = (
    ModelFamily(
        matches=lambda config: config.is_transformer,
        batcher_type=SubwordBatcher,
        load_vocabulary=load_encoder_vocabulary,
        uses_subwords=True,
        has_attention_maps=False,
    ),
    ModelFamily(
        matches=lambda config: True,
        batcher_type=WordBatcher,
        load_vocabulary=load_glove_vocabulary,
        uses_subwords=False,
        has_attention_maps=True,
    ),
)


def get_model_family(config: Config) -> ModelFamily:
    """Return the family that a model belongs to.

    Args:
        config: The model's configuration.

    Returns:
        The first entry of `MODEL_FAMILIES` that matches `config`.
    """
    return next(family for family in MODEL_FAMILIES if family.matches(config))


def get_input_spec(config: Config) -> InputSpec:
    """Describe the inputs of a model.

    Args:
        config: The model's configuration.

    Returns:
        The shape and the dtype of each input, by name. None is a variable dimension.
    """
    return get_model_family(config).batcher_type.get_input_spec(config)


def build_batcher(corpus: Corpus, vocabulary: Vocabulary, config: Config) -> Batcher:
    """Build the batcher of a model's family.

    Args:
        corpus: A corpus of words, with its `pairs`.
        vocabulary: The model's vocabulary.
        config: The model's configuration.

    Returns:
        A batcher whose `corpus` is in the tokens that the model reads.

    Raises:
        ConfigError: If `vocabulary` was built for another model family.
    """
    family = get_model_family(config)
    if isinstance(vocabulary, SubwordVocabulary) != family.uses_subwords:
        raise ConfigError(
            f"`model={config.model}` needs a {'subword' if family.uses_subwords else 'word'} "
            f"`vocabulary`; received a {type(vocabulary).__name__}. Call build_vocabulary with the "
            "model's config"
        )
    return family.batcher_type(corpus, vocabulary, config)
