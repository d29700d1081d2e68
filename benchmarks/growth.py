"""Check that time and memory grow at most linearly, from the dev set to ten times its size.

The networks are small, so that their linear cost cannot mask superlinear growth elsewhere.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import SingleStepRun, measure_command, write_datasets
from benchmarks.harness import BenchmarkOptions, print_table

COPY_COUNT = 10


def _measure_modes(options: BenchmarkOptions, directory: Path) -> Iterator[list[str]]:
    examples = options.load_dev_examples()
    copies = [  # The contexts differ, so that the copies share no computation.
        example._replace(id=f"{example.id}-{index}", context=f"{example.context} {index}")
        for index in range(COPY_COUNT)
        for example in examples
    ]
    validation_path, *paths = write_datasets(directory, examples[:1], examples, copies)
    for experiment in options.experiments:
        size_flag = "--transformer_layers=1" if experiment == "transformer" else "--hidden_size=8"
        run = SingleStepRun(experiment, directory / experiment)
        run.measure_training(options, validation_path, size_flag)
        yield [f"`official_eval`, `{experiment} {size_flag}`", *map(run.measure_prediction, paths)]
    report_flag = f"--report_path={directory / 'report.html'}"
    score_row, report_row = ["`score`"], ["`report`"]
    for path in paths:
        input_flag, predictions_path = f"--json_in_path={path}", f"{path}.out"
        score_row.append(
            measure_command("--mode=score", input_flag, f"--predictions_path={predictions_path}")
        )
        report_row.append(
            measure_command("--mode=report", input_flag, report_flag, predictions_path)
        )
    yield from (score_row, report_row)


def run_benchmark(options: BenchmarkOptions) -> None:
    """Print the time and memory of each mode at both input sizes.

    Args:
        options: The data and the experiments.
    """
    with TemporaryDirectory() as directory:
        print_table(["", "Dev", f"{COPY_COUNT} x dev"], _measure_modes(options, Path(directory)))
