"""Validation examples are stable, and disjoint from what the weights were trained on."""

import json
import shutil
from pathlib import Path

import pytest

from qa_keras.datasets.example import Example, ReferenceAnswer
from qa_keras.datasets.loading import load_examples
from qa_keras.datasets.splits import Split, hash_contexts, split_by_hash, split_by_shuffle
from qa_keras.resources import READER_PATH
from qa_keras.storage.run_directory import RunDirectory
from qa_keras.training.split_history import read_split_history
from qa_keras.utils.archives import read_archive, write_archive
from tests.helpers import DEV, DEV_PATH, TINY, TRAIN, TRAIN_PATH, to_flat_records, write_json_lines

BASELINE = [*TINY, "--experiment=baseline"]
NEW_PARAGRAPH = Example("new", "Where?", "It is in Oslo.", (ReferenceAnswer("Oslo", 9),), "Oslo")


def make_examples(context_count, contexts_per_title=5):
    return [
        Example(f"{index}", "?", f"context {index}", title=f"title {index // contexts_per_title}")
        for index in range(context_count)
    ]


def record_split(examples, fraction):
    return Split(fraction, *map(hash_contexts, split_by_hash(examples, fraction)))


def read_dev_ids(run):
    return {example.id for example in load_examples(Path(run, "dev.json"))}


def write_train_flag(name, examples):
    return f"--train_path={write_json_lines(name, to_flat_records(examples))}"


@pytest.mark.parametrize(("contexts_per_title", "key"), [(5, "title"), (10_000, "context")])
def test_adding_or_reordering_examples_moves_none(contexts_per_title, key):
    examples = make_examples(5000, contexts_per_title)
    train, dev = split_by_hash(examples, 0.1)
    assert len(dev) == pytest.approx(500, rel=0.25)
    assert {getattr(e, key) for e in train}.isdisjoint(getattr(e, key) for e in dev)
    assert set(split_by_hash(examples[:2000][::-1], 0.1)[1]) == set(dev) & set(examples[:2000])
    assert set(split_by_hash(examples, 0.05)[1]) < set(dev)


def test_context_with_two_titles_is_on_one_side():
    examples = make_examples(500)
    train, dev = split_by_hash(examples, 0.1)
    copies = [dev[0]._replace(title=train[0].title), train[0]._replace(title=dev[0].title)]
    for combined in (copies + examples, examples + copies):
        assert set(split_by_hash(combined, 0.1)[1]) == set(dev[1:])


@pytest.mark.parametrize("fraction", [0.001, 0.5, 0.999])
def test_two_contexts_give_one_to_each_side(fraction):
    assert [len(side) for side in split_by_hash(make_examples(2), fraction)] == [1, 1]


def test_fine_tuning_moves_no_example_when_the_file_gains_enough_titles():
    examples = make_examples(1000)
    earlier = record_split(examples[:90], 0.1)
    dev = hash_contexts(split_by_hash(examples, 0.1, [earlier])[1])
    assert dev > earlier.validated
    assert dev.isdisjoint(earlier.trained)


@pytest.mark.parametrize("fraction", [0.02, 0.5])
def test_another_fraction_never_validates_on_trained_examples(fraction):
    earlier = record_split(examples := make_examples(1000), 0.1)
    dev = hash_contexts(split_by_hash(examples, fraction, [earlier])[1])
    assert frozenset() < dev <= earlier.validated


def test_bundled_reader_records_its_squad_contexts():
    (split,) = read_split_history(READER_PATH, TRAIN)
    assert len(split.trained | split.validated) == 18_891
    assert split.trained.isdisjoint(split.validated)


def test_chain_of_fine_tunes_never_validates_on_trained_examples(cli):
    first = [*BASELINE, write_train_flag("a.jsonl", TRAIN), "--train_dir=first"]
    assert cli(*first, "--max_steps=1").status == 0
    shutil.copytree("first/best_checkpoint", "shared")
    other_data = write_train_flag("other.jsonl", DEV)
    assert cli("--init_from=shared", other_data, "--max_steps=1", "--train_dir=second").status == 0
    extended = write_train_flag("a.jsonl", [NEW_PARAGRAPH, *TRAIN])
    third = ["--init_from=second", extended, "--holdout=0.5", "--train_dir=third"]
    for steps in (1, 2):
        assert cli(*third, f"--max_steps={steps}").json["steps"] == steps
        assert read_dev_ids("third") - {"new"} == read_dev_ids("first")
    assert "other training data" in cli(*first, "--max_steps=2").error


def test_file_that_the_source_trained_on_entirely_needs_dev_file(cli, trained_run):
    flags = [f"--init_from={trained_run}", f"--train_path={TRAIN_PATH}", "--train_dir=run"]
    assert "was trained on all of its contexts" in cli(*flags).error


@pytest.fixture
def legacy_command(cli, monkeypatch):
    """Train `old` on 0.3.5's split, and remove the keys that 0.3.5 did not write."""
    command = [*BASELINE, write_train_flag("a.jsonl", TRAIN), "--train_dir=old"]
    with monkeypatch.context() as patch:
        patch.setattr(
            "qa_keras.training.splitting.split_by_hash", lambda e, f, _: split_by_shuffle(e, f)
        )
        assert cli(*command, "--max_steps=1").status == 0
    (checkpoint_path,) = RunDirectory(Path("old")).list_checkpoints()
    header, variables = read_archive(checkpoint_path)
    del header["splits"], header["calibration"]
    write_archive(checkpoint_path, header, variables)
    description_path = Path("old/best_checkpoint/reader.json")
    description = json.loads(description_path.read_text())
    del description["splits"], description["checksum"]
    description_path.write_text(json.dumps(description))
    return command


def test_legacy_run_resumes_and_fine_tunes_on_its_own_split(cli, legacy_command):
    expected = read_dev_ids("old")
    assert expected != {example.id for example in split_by_hash(TRAIN, 0.1)[1]}
    extended = write_train_flag("extended.jsonl", [NEW_PARAGRAPH, *TRAIN])
    assert cli("--init_from=old", extended, "--max_steps=1", "--train_dir=tuned").status == 0
    assert read_dev_ids("tuned") - {"new"} == expected
    for steps in (2, 3):
        assert cli(*legacy_command, f"--max_steps={steps}").json["steps"] == steps
        assert read_dev_ids("old") == expected


def test_legacy_split_is_inferred_from_the_files_that_remain(legacy_command):
    expected = set(split_by_shuffle(TRAIN, 0.1)[1])

    def get_validation_set(reader_path, examples):
        history = read_split_history(Path(reader_path), examples)
        return set(split_by_hash(examples, 0.3, history)[1]) - {NEW_PARAGRAPH}

    assert (
        get_validation_set("old/best_checkpoint", [*TRAIN[:60], NEW_PARAGRAPH, *TRAIN[60:]])
        == expected
    )
    assert get_validation_set("old/best_checkpoint", DEV) == set(split_by_hash(DEV, 0.3)[1])
    assert get_validation_set(shutil.copytree("old/best_checkpoint", "bare"), TRAIN) == expected

    description = json.loads(Path("bare/reader.json").read_text())
    description["config"] |= {"init_from": "old", "holdout": 0.0}
    Path("bare/reader.json").write_text(json.dumps(description))
    assert get_validation_set("bare", [NEW_PARAGRAPH, *TRAIN]) == expected

    Path("old/dev.json").unlink()  # As in an unfinished run.
    for examples in ([NEW_PARAGRAPH, *TRAIN], [*TRAIN, NEW_PARAGRAPH]):
        assert get_validation_set("old/best_checkpoint", examples) == expected


def test_training_questions_are_excluded_from_a_dev_file(cli, trained_run):
    renamed = [example._replace(id=f"copy {example.id}") for example in TRAIN]
    dev_path = write_json_lines("dev.jsonl", to_flat_records([renamed[0], renamed[-1], *DEV]))
    flags = [f"--init_from={trained_run}", write_train_flag("a.jsonl", TRAIN[:9])]
    result = cli(*flags, f"--dev_path={dev_path}", "--max_steps=1", "--train_dir=run")
    assert f"dev.jsonl: 2 of {len(DEV) + 2} questions are also training data" in result.err
    assert read_dev_ids("run") == {example.id for example in DEV}


def test_validating_on_the_training_file_is_reported(cli):
    flags = [f"--train_path={DEV_PATH}", f"--dev_path={DEV_PATH}", "--max_steps=1"]
    result = cli(*BASELINE, *flags)
    assert result.status == 0
    assert f"{len(DEV)} of {len(DEV)} questions are also training data" in result.err
