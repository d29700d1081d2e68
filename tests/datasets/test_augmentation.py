from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qa_keras import Config, ConfigError, Example
from qa_keras.datasets.answer_alignment import align_example, prepare_example
from qa_keras.datasets.augmentation import augment_examples
from qa_keras.datasets.example import hash_examples
from qa_keras.datasets.splits import hash_contexts
from tests.helpers import TRAIN, prepare_training_data

MILL = "The town is old. In 1820 Ann Lee built the mill at Fernby. It closed after a flood."
DAM = "A dam stands upstream. Bo Park designed the dam in 1931. Its lake feeds Fernby."
COMET = "Cy Moss discovered the comet at Oakhill. The orbit takes 70 years."
EXAMPLES = [
    align_example(Example("mill", "Where did Ann Lee build the mill?", MILL, "Fernby", "river")),
    align_example(Example("dam", "Who designed the dam in 1931?", DAM, "Bo Park", "river")),
    align_example(Example("comet", "Where did Cy Moss discover it?", COMET, "Oakhill", "sky")),
    align_example(Example("flood", "Why did the mill of Ann Lee close?", MILL, "a flood", "river")),
    Example("none", "How deep is the lake?", DAM, (), "river"),
]


@pytest.fixture(scope="module")
def derived_by_key():
    """Every distinct derived example, by source id and kind."""
    groups = defaultdict(list)
    for example in augment_examples(EXAMPLES, 20, seed=0, allow_unlabeled=True):
        groups[example.id.rpartition("/")[0]].append(example)
    return groups


@pytest.mark.parametrize(
    ("key", "context", "expected_answers"),
    [
        ("dam/same_article", MILL, ()),
        ("mill/same_article", DAM, None),  # The answer's text occurs in it.
        ("mill/unrelated_passage", COMET, ()),
        ("none/unrelated_passage", COMET, ()),
        ("mill/sentence_removed", "The town is old. It closed after a flood.", ()),
        ("dam/one_sentence", "Bo Park designed the dam in 1931.", (("Bo Park", 0),)),
        ("flood/one_sentence", "It closed after a flood.", None),  # It does not name the mill.
    ],
)
def test_replaced_context_has_expected_label(derived_by_key, key, context, expected_answers):
    assert [(e.context, e.answers) for e in derived_by_key[key]] == [(context, expected_answers)]


def test_swapped_entity_is_unanswerable_only_if_absent_from_context(derived_by_key):
    assert {e.question: e.answers for e in derived_by_key["mill/entity_swapped"]} == {
        "Where did Cy Moss build the mill?": (),
        "Where did Fernby build the mill?": None,
    }


def test_distractor_has_other_entity_and_answer(derived_by_key):
    assert derived_by_key["mill/distractor"]
    for example in derived_by_key["mill/distractor"]:
        assert "In 1820 Cy Moss built the mill at Oakhill." in example.context
        assert example.answers == (("Fernby", example.context.index("Fernby")),)


def test_lowercase_question_keeps_label(derived_by_key):
    assert {(e.question, e.answers) for e in derived_by_key["none/lowercase"]} == {
        ("how deep is the lake?", ()),
        ("how deep is the lake", ()),
    }


def test_labels_are_consistent_on_sample_data():
    source_by_id = {example.id: example for example in TRAIN}
    derived = augment_examples(TRAIN, 1.5, seed=0)
    assert len({example.id for example in derived}) == round(1.5 * len(TRAIN))
    assert len({example.id.split("/")[-2] for example in derived}) == 7
    for example in derived:
        source = source_by_id[example.id.rsplit("/", 2)[0]]
        assert prepare_example(example, keep_unanswerable=True) == example
        if not example.answers and example.question == source.question:
            assert source.answers[0].text.lower() not in example.context.lower()


@settings(max_examples=40)
@given(st.lists(st.sampled_from(["Ann", "in 1990", " ", ". ", "\n\n", "x", "?"])), st.data())
def test_derived_examples_are_trainable_for_any_text(parts, data):
    context = "".join(parts) + " Bo Ray"
    start = data.draw(st.integers(0, len(context) - 1))
    answer = context[start : data.draw(st.integers(start + 1, len(context)))], start
    aligned = align_example(Example("any", "Is Ann in 1990?", context, [answer]))
    examples = [*filter(None, [aligned]), EXAMPLES[0], Example("unlabeled", "?", context)]
    for example in augment_examples(examples, 5, seed=0, allow_unlabeled=True):
        assert prepare_example(example, keep_unanswerable=True, keep_unlabeled=True) == example


def test_output_is_fixed_by_seed_across_releases():
    """Stored runs can't resume if this digest changes."""
    digests = [hash_examples(augment_examples(EXAMPLES, 6, seed, True))[:16] for seed in (0, 1)]
    assert digests[0] == "e743cdb8645241ae" != digests[1]


def test_training_data_appends_derived_examples_without_recording_their_contexts(tmp_path):
    data = prepare_training_data(Config(augment=2.0, batch_size=15), EXAMPLES, tmp_path)
    assert data.config.no_answer_output
    assert data.training_examples == [*EXAMPLES, *augment_examples(EXAMPLES, 2.0, seed=0)]
    assert data.splits[-1].trained == hash_contexts(EXAMPLES)
    assert len(data.batches.get_batch(0).spans) == 15


def test_augment_is_rejected_without_token_distribution():
    with pytest.raises(ConfigError, match="`augment` needs"):
        Config(model="ngram", augment=0.5)
