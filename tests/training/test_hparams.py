from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from qa_keras.config import Config
from qa_keras.report.inputs import read_report_inputs
from qa_keras.training.event_writer import EventWriter


def read_trial_ids(run_directory):
    return {
        parse_session_start_info_plugin_data(value.metadata.plugin_data.content).group_name
        for path in run_directory.glob("events.*")
        for event in EventFileLoader(str(path)).Load()
        for value in event.summary.value
    }


def test_each_run_has_unique_trial_id_and_report_name():
    runs = [Path(name, "seed0") for name in ("grid/lr0.001", "grid/lr0.01", "other/lr0.01")]
    for run in runs:
        run.mkdir(parents=True)
        (run / "flags.json").write_text("{}")
        for step in (0, 5):
            EventWriter(run, Config(), step)
    trial_ids = [read_trial_ids(run) for run in runs]
    assert [len(ids) for ids in trial_ids] == [1, 1, 1]
    assert len(set().union(*trial_ids)) == 3
    assert [report_input.name for report_input in read_report_inputs(runs)] == [
        str(run) for run in runs
    ]
