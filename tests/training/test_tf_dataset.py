from dataclasses import replace

import numpy as np
import pytest

from qa_keras import Config, ConfigError, build_dataset, build_vocabulary
from qa_keras.datasets.example import Example, ReferenceAnswer
from tests.helpers import TRAIN

CONFIG = Config(embedding_size=4, learned_words=50, batch_size=8, crop_len=10, crop_fraction=1.0)
EXAMPLES = TRAIN[:20]


@pytest.fixture
def vocabulary():
    return build_vocabulary(CONFIG, EXAMPLES)


def read_spans(dataset):
    return np.concatenate([spans for _, spans in dataset.as_numpy_iterator()]).tolist()


def test_each_epoch_has_every_example_in_a_new_order(vocabulary):
    dataset = build_dataset(CONFIG, EXAMPLES, vocabulary)
    first_epoch, second_epoch = read_spans(dataset), read_spans(dataset)
    assert (len(dataset), len(first_epoch)) == (3, 20)
    assert first_epoch != second_epoch
    assert sorted(first_epoch) == sorted(second_epoch)


def test_abandoned_iterator_does_not_advance_the_epoch(vocabulary):
    dataset = build_dataset(CONFIG, EXAMPLES, vocabulary)
    next(iter(dataset))
    assert read_spans(dataset) == read_spans(build_dataset(CONFIG, EXAMPLES, vocabulary))


@pytest.mark.parametrize("cropped", [False, True])
def test_windows_are_cropped_only_on_request(vocabulary, cropped):
    inputs, _ = next(iter(build_dataset(CONFIG, EXAMPLES, vocabulary, cropped=cropped)))
    assert (inputs["contexts"].shape[1] == CONFIG.crop_len) == cropped


def test_misaligned_answer_is_realigned_and_unusable_example_is_skipped(vocabulary):
    examples = [
        Example(text, "Where?", "It is in Oslo.", (ReferenceAnswer(text, 0),))
        for text in ("Oslo", "Bergen")
    ]
    assert read_spans(build_dataset(CONFIG, examples, vocabulary)) == [[3, 3]]


@pytest.mark.parametrize(
    "config", [replace(CONFIG, embedding_size=5), Config(model="transformer")], ids=["size", "type"]
)
def test_mismatched_vocabulary_is_rejected(vocabulary, config):
    with pytest.raises(ConfigError, match="`vocabulary`"):
        build_dataset(config, EXAMPLES, vocabulary)
