import signal
from pathlib import Path

from qa_keras import build_fine_tuning_config
from qa_keras.datasets.splits import hash_contexts
from qa_keras.storage.run_directory import RunDirectory
from tests.helpers import (
    SAVED_READER_PATH,
    TINY,
    TRAIN,
    assert_same_run,
    to_flat_records,
    write_json_lines,
)
from tests.training.step_hooks import call_after_step


def test_augmented_run_with_teacher_resumes_exactly(cli, monkeypatch):
    examples = TRAIN[:48]
    path = write_json_lines("train.jsonl", to_flat_records(examples))
    command = [*TINY, "--experiment=baseline", f"--train_path={path}", "--holdout=0.2"]
    command += ["--augment=1", f"--teacher={SAVED_READER_PATH}", "--max_steps=4"]
    assert cli(*command, "--train_dir=uninterrupted").json["steps"] == 4
    call_after_step(monkeypatch, 2, lambda _: signal.raise_signal(signal.SIGINT))
    assert cli(*command, "--train_dir=run").status == 130
    assert cli(*command, "--train_dir=run").status == 0
    assert_same_run("run", "uninterrupted")

    checkpoint = RunDirectory(Path("run")).read_checkpoint_metadata()
    assert checkpoint.config.no_answer_output
    assert (
        checkpoint.splits[-1].trained == hash_contexts(examples) - checkpoint.splits[-1].validated
    )
    assert build_fine_tuning_config("run").augment == 0
