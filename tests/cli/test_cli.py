"""Flag parsing, error messages, help, and the evaluation modes."""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from qa_keras.cli.flags import MODES
from qa_keras.cli.messages import format_message
from qa_keras.cli.options import Options
from qa_keras.experiments import define_flags, list_experiments
from qa_keras.resources import FLAGS_DIR
from qa_keras.text.tokenization import tokenize
from tests.helpers import (
    DEV,
    DEV_PATH,
    MAIN,
    ROOT,
    run_process,
    to_flat_records,
    write_json_lines,
    write_vectors,
)

# The course starter's flags that are settings, with values that differ from the defaults.
STARTER_SETTINGS = {
    "num_epochs": 3,
    "learning_rate": 0.5,
    "max_gradient_norm": 2.5,
    "dropout": 0.25,
    "batch_size": 7,
    "hidden_size": 9,
    "context_len": 300,
    "question_len": 11,
    "embedding_size": 50,
    "print_every": 2,
    "save_every": 4,
    "eval_every": 6,
    "keep": 5,
}


def parse_config(*arguments):
    return Options.parse(arguments).build_config()


def test_starter_setting_flags_reach_config():
    config = parse_config(*(f"--{name}={value}" for name, value in STARTER_SETTINGS.items()))
    assert {name: getattr(config, name) for name in STARTER_SETTINGS} == STARTER_SETTINGS
    assert config.model == "baseline"


def test_starter_run_flags_select_run_directory():
    flags = ["--experiment_name=first", "--glove_path=g", "--data_dir=d"]
    assert Options.parse(flags).get_run_directory() == Path("experiments/first")
    assert Options.parse([*flags, "--train_dir=second"]).get_run_directory() == Path("second")


def test_gpu_flag_selects_visible_device(cli):
    with mock.patch.dict(os.environ), mock.patch("qa_keras.cli.commands.score.run"):
        assert cli("--mode=score", "--gpu=3").status == 0
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "3"


def test_command_line_overrides_experiment():
    config = parse_config("--hidden_size", "7", "--experiment=full_bidaff")
    assert (config.hidden_size, config.batch_size) == (7, 50)


def test_command_line_budget_replaces_experiment_budget():
    assert parse_config("--experiment=full_bidaff").num_epochs == 12
    config = parse_config("--experiment=full_bidaff", "--max_minutes=3")
    assert (config.num_epochs, config.max_minutes) == (0, 3)


def test_flagfile_extends_experiment():
    Path("mine.flags").write_bytes(
        b"\xef\xbb\xbf# Mine\r\n--dropout=0.3 \r\n\r\n--experiment=full_bidaff\r\n"
    )
    options = Options.parse(["--experiment=mine.flags"])
    assert (options.build_config().dropout, options.build_config().model) == (0.3, "bidaf")
    assert options.get_run_directory() == Path("experiments/mine")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--experiment=full_bidaf", "did you mean full_bidaff?"),
        ("--mode=scor", "did you mean score?"),
        ("--hiden_size=3", "did you mean hidden_size?"),
        ("--sample --dropout=1", "--dropout must be below 1"),
        ("--sample --learning_rate=nan", "--learning_rate must be a finite number"),
        ("--sample --batch_size=many", "--batch_size=many"),
        ("--thread_count=-1", "--thread_count must be at least 1"),
        ("--sample train", "unexpected argument 'train'"),
        ("--mode=train", "needs --experiment"),
        ("--experiment=bad.flags", "bad.flags, line 2: unknown flag --color"),
        ("--experiment=empty.flags", "empty.flags: sets no flags"),
        ("--sample --train_path=absent.json", "absent.json: No such file"),
        ("--sample --glove_path=glove.txt --embedding_size=50", "glove.txt: has vectors of size 6"),
        ("--sample --train_dir=glove.txt/run", "can't be written"),
        ("--mode=score --sample", "needs --predictions_path"),
        ("--mode=score --sample --predictions_path=other.json", "answers none of the ids"),
        ("--mode=official_eval --sample --ckpt_load_dir=absent", "absent: no such run"),
    ],
)
def test_invalid_flags_print_single_line_error(cli, arguments, message):
    Path("bad.flags").write_text("--dropout=0\n--color=red\n")
    Path("empty.flags").touch()
    write_json_lines("other.json", [{"id": "answer"}])
    write_vectors(Path("glove.txt"))
    assert message in cli(*arguments.split()).error


def test_help_lists_every_mode_experiment_and_flag_with_its_description(cli):
    text = " ".join(cli("--help").out.split())
    for name, mode in MODES.items():
        assert f" {name} {mode.description}" in text
    for name in list_experiments():
        first_line = (FLAGS_DIR / f"{name}.flags").read_text(encoding="utf-8").splitlines()[0]
        assert f" {name} {' '.join(first_line.split()[1:4])}" in text
    assert all(f" --{name}" in text for name in define_flags())
    assert "--top_k=1 Number of answers that ask prints." in text


def test_arguments_in_messages_are_rendered_as_flags():
    message = format_message("`k` exceeds `batch_size=8`, unlike `pairs`\n")
    assert message == "--top_k exceeds --batch_size=8, unlike `pairs`\\n"


def test_log_message_is_not_duplicated_by_root_handler(cli, trained_run, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(sys.stderr)])
    result = cli("--mode=official_eval", "--sample", f"--train_dir={trained_run}")
    assert result.err.count("Wrote") == 1


def test_help_score_and_errors_do_not_import_tensorflow(trained_run):
    write_json_lines("answers.json", [{DEV[0].id: "1911"}])
    commands = [
        ["--help"],
        ["--mode=score", "--sample", "--predictions_path=answers.json"],
        ["--sample", "--dev_path=answers.json"],
        ["--mode=official_eval", "--json_in_path=answers.json", f"--ckpt_load_dir={trained_run}"],
        ["--mode=official_eval", "--sample", f"--train_dir={trained_run}", "--json_out_path=."],
    ]
    program = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); from qa_keras.cli import main;"
        f"print([main(command) for command in {commands!r}], 'tensorflow' in sys.modules)"
    )
    assert run_process([sys.executable, "-c", program]).out.endswith("[0, 0, 1, 1, 1] False\n")


def test_official_eval_answers_every_id_and_matches_training_score(cli, trained_run):
    printed = cli(
        "--mode=official_eval", f"--ckpt_load_dir={trained_run}", f"--json_in_path={DEV_PATH}"
    ).json
    predictions = json.loads(Path("predictions.json").read_text(encoding="utf-8"))
    assert list(predictions) == [example.id for example in DEV]
    assert printed == cli("--mode=score", "--sample", "--predictions_path=predictions.json").json
    assert printed.items() <= json.loads((trained_run / "result.json").read_text()).items()


def test_gz_predictions_are_compressed_and_score_the_same(cli):
    written = cli("--mode=official_eval", "--experiment=ngram", "--sample", "--json_out_path=p.gz")
    assert Path("p.gz").read_bytes().startswith(b"\x1f\x8b")
    assert cli("--mode=score", "--sample", "--predictions_path=p.gz").json == written.json


def test_official_eval_needs_no_answers_and_writes_plain_utf8(cli, trained_run):
    rows = [
        {"id": 1, "question": "Who?", "context": "Jørn"},
        {"id": 2, "question": "", "context": "x"},
    ]
    result = cli(
        "--mode=official_eval",
        f"--ckpt_load_dir={trained_run}/best_checkpoint",
        f"--json_in_path={write_json_lines('q', rows)}",
    )
    assert (result.status, result.out) == (0, "")
    assert Path("predictions.json").read_text(encoding="utf-8") == '{"1": "Jørn", "2": ""}\n'


def test_input_file_is_not_overwritten(cli, trained_run):
    shutil.copy(DEV_PATH, "dev.json")
    command = ["--mode=official_eval", f"--train_dir={trained_run}", "--json_in_path=dev.json"]
    assert "is also an input" in cli(*command, "--json_out_path=./dev.json").error


def test_missing_run_name_lists_available_runs(cli, trained_run):
    shutil.copytree(trained_run, "experiments/sample_full_bidaff")
    error = cli("--mode=official_eval", f"--json_in_path={DEV_PATH}").error
    assert "runs found: experiments/sample_full_bidaff" in error


def test_sample_flag_selects_the_only_sample_run(cli, trained_run):
    shutil.copytree(trained_run, "experiments/sample_full_bidaff")
    expected_f1 = json.loads((trained_run / "result.json").read_text())["f1"]
    assert cli("--mode=official_eval", "--sample").json["f1"] == expected_f1
    assert cli("--mode=report", "--sample").status == 0
    assert "<th>sample_full_bidaff</th>" in Path("report.html").read_text(encoding="utf-8")


def test_show_examples_highlights_spans_and_escapes_control_characters(
    cli, trained_run, reader, monkeypatch
):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.delenv("NO_COLOR", raising=False)
    escaped_example = DEV[0]._replace(context=DEV[0].context + " \x1b[2J", question="When\x07?")
    path = write_json_lines("dev.jsonl", to_flat_records([escaped_example, *DEV[1:]]))
    output = cli("--mode=show_examples", f"--train_dir={trained_run}", f"--json_in_path={path}").out
    for label in (
        "CONTEXT",
        "QUESTION",
        "TRUE ANSWER",
        "PREDICTED ANSWER",
        "F1 SCORE ANSWER",
        "EM SCORE",
    ):
        assert output.count(f"{label}: ") == 10
    context = next(line for line in output.splitlines() if line.startswith("CONTEXT"))
    styled = re.findall(r"\x1b\[([0-9;]+)m(.*?)\x1b\[0m", context)
    true_tokens, start_tokens, end_tokens = (
        [token for codes, token in styled if code in codes.split(";")]
        for code in ("32", "45", "41")
    )
    predicted = tokenize(reader.answer(escaped_example.question, escaped_example.context).text)[0]
    assert true_tokens == ["_1911_"]
    assert [token.strip("_") for token in start_tokens + end_tokens] == [
        predicted[0],
        predicted[-1],
    ]
    assert "\\x1b" in context
    assert "\x1b[2J" not in output
    assert "When\\x07?" in output


def test_show_examples_defaults_to_dev_set_of_run(cli, trained_run):
    assert DEV[0].question in cli("--mode=show_examples", f"--train_dir={trained_run}").out


def test_help_into_closed_pipe_prints_no_traceback():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "w") as stdout:
        result = subprocess.run([*MAIN, "--help"], stdout=stdout, stderr=subprocess.PIPE)
    assert result.stderr == b""
