"""`Config.from_experiment`."""

from pathlib import Path

import pytest

from qa_keras import Config, ConfigError, FileFormatError, ResourceNotFoundError
from qa_keras.cli.options import Options
from qa_keras.experiments import list_experiments


@pytest.mark.parametrize("name", list_experiments())
def test_config_matches_command_line(name):
    options = Options.parse([f"--experiment={name}", "--max_steps=3", "--seed=4"])
    assert Config.from_experiment(name, max_steps=3, seed=4) == options.build_config()


def test_budget_override_replaces_experiment_budget():
    assert Config.from_experiment("full_bidaff", seed=1).num_epochs == 12
    assert Config.from_experiment("full_bidaff", max_steps=3).num_epochs == 0


def test_paths_are_accepted():
    Path("mine.flags").write_text("--experiment=transformer\n--dropout=0.3\n")
    config = Config.from_experiment(Path("mine.flags"), encoder=Path("local/encoder"))
    assert (config.model, config.dropout, config.encoder) == ("transformer", 0.3, "local/encoder")


def test_budget_of_outer_flagfile_replaces_all_inner_budgets():
    Path("inner.flags").write_text("--experiment=full_bidaff\n--max_minutes=2\n")
    Path("outer.flags").write_text("--experiment=inner.flags\n--max_steps=3\n")
    config = Config.from_experiment("outer.flags")
    assert (config.num_epochs, config.max_minutes, config.max_steps) == (0, 0, 3)


def test_command_flags_in_flagfile_are_ignored():
    Path("mine.flags").write_text("--train_path=train.json\n--seed=2\n")
    assert Config.from_experiment("mine.flags") == Config(seed=2)


@pytest.mark.parametrize(
    ("name", "overrides", "error_type", "message"),
    [
        ("full_bidaf", {}, ResourceNotFoundError, "did you mean full_bidaff"),
        ("baseline", {"hiden_size": 3}, ConfigError, "`hiden_size`.*did you mean hidden_size"),
        ("baseline", {"glove_path": "g"}, ConfigError, "`glove_path` is not a field"),
        (None, {}, ConfigError, "`name`"),
        ("cycle.flags", {}, FileFormatError, "extends itself"),
    ],
)
def test_invalid_arguments_are_rejected(name, overrides, error_type, message):
    Path("cycle.flags").write_text("--experiment=cycle.flags\n")
    with pytest.raises(error_type, match=message):
        Config.from_experiment(name, **overrides)
