"""Time every mode and the Python API, for every model family."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import SingleStepRun, write_datasets
from benchmarks.harness import (
    LONG_CONTEXT_WORD_COUNT,
    BenchmarkOptions,
    build_long_context,
    print_table,
    run_in_subprocess,
    time_call,
)
from qa_keras import Reader
from qa_keras.datasets.example import Example

_MODE_COLUMNS = (
    "`train`, to its first step",
    "`official_eval`: one question",
    "dev",
    f"{LONG_CONTEXT_WORD_COUNT:,} words",
    "`show_examples`",
)
_API_COLUMNS = ("`load` and `answer`", "`answer`, median", "`top_answers`: 10,000 words", "100,000")


def _measure_modes(
    run: SingleStepRun, options: BenchmarkOptions, paths: Sequence[Path]
) -> list[str]:
    return [
        f"`{run.experiment}`",
        run.measure_training(options, paths[0]),
        *map(run.measure_prediction, paths),
        run.measure_command("--mode=show_examples", f"--json_in_path={paths[1]}"),
    ]


def _measure_api(
    run: SingleStepRun, examples: Sequence[Example], long_example: Example
) -> list[str]:
    reader, startup_seconds = time_call(Reader.load, run.directory)
    startup_seconds += time_call(reader.answer, examples[0].question, examples[0].context)[1]
    latency = statistics.median(
        time_call(reader.answer, example.question, example.context)[1]
        for example in examples[::200]
    )
    row = [f"`{run.experiment}`", f"{startup_seconds:.1f} s", f"{latency * 1000:.0f} ms"]
    for context in (long_example.context[: len(long_example.context) // 10], long_example.context):
        row.append(f"{time_call(reader.top_answers, long_example.question, context)[1]:.1f} s")
    return row


def run_benchmark(options: BenchmarkOptions) -> None:
    """Print one table for the command line and one for the Python API.

    Args:
        options: The data and the experiments.
    """
    examples = options.load_dev_examples()
    long_example = examples[0]._replace(context=build_long_context(examples))
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        paths = write_datasets(directory, examples[:1], examples, [long_example])
        runs = [SingleStepRun(name, directory / name) for name in options.experiments]
        SingleStepRun("baseline", directory / "cache_warmup").measure_training(options, paths[0])
        print_table(["", *_MODE_COLUMNS], (_measure_modes(run, options, paths) for run in runs))
        print_table(
            ["", *_API_COLUMNS],
            (run_in_subprocess(_measure_api, run, examples, long_example) for run in runs),
        )
