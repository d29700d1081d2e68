"""Compare three implementations of Full BiDAF at the paper's size, on the same batches."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from benchmarks.harness import BenchmarkOptions, print_table, run_in_subprocess, time_call
from benchmarks.qa_keras_bidaf import QaKerasBidaf
from benchmarks.workload import Implementation, Workload

PREDICTION_QUESTION_COUNT = 1000


def _build_course_bidaf(workload: Workload) -> Implementation:
    from benchmarks.course_bidaf import CourseBidaf

    return CourseBidaf(workload)


def _build_torch_bidaf(workload: Workload) -> Implementation:
    from benchmarks.torch_bidaf import TorchBidaf

    return TorchBidaf(workload)


IMPLEMENTATIONS = {
    "qa-keras": (QaKerasBidaf, PREDICTION_QUESTION_COUNT),
    "qa-keras, `--mixed_precision`": (
        partial(QaKerasBidaf, mixed_precision=True),
        PREDICTION_QUESTION_COUNT,
    ),
    "PyTorch": (_build_torch_bidaf, PREDICTION_QUESTION_COUNT),
    "Stock Keras, fixed padding": (_build_course_bidaf, 300),  # All its batches cost the same.
}


class _Throughput(NamedTuple):
    parameter_count: int
    training_examples_per_second: float
    questions_per_second: float


def _measure_throughput(
    factory: Callable[[Workload], Implementation], options: BenchmarkOptions, question_count: int
) -> _Throughput:
    workload = Workload.from_options(options)
    implementation, batch_size = factory(workload), workload.config.batch_size
    steps = workload.generate_balanced_steps()
    implementation.train(next(steps))  # Warm-up.
    next(steps)  # Timing starts and ends on a whole short/long pair.
    step_count, start_time = 0, time.perf_counter()
    while step_count % 2 or time.perf_counter() - start_time < options.seconds:
        implementation.train(next(steps))
        step_count += 1
    training_rate = step_count * batch_size / (time.perf_counter() - start_time)
    implementation.predict(workload.pairs[-2 * batch_size :])  # Warm-up.
    _, seconds = time_call(implementation.predict, workload.pairs[:question_count])
    return _Throughput(implementation.parameter_count, training_rate, question_count / seconds)


def _measure_peak_flops() -> float:
    """Return the best float32 FLOP/s of a large matrix multiplication."""
    import tensorflow as tf

    size = 3072
    matrix = tf.random.normal((size, size))
    return 2 * size**3 / min(time_call(tf.matmul, matrix, matrix)[1] for _ in range(8))


def _measure_rows(options: BenchmarkOptions, peak_question_rate: float) -> Iterator[list[str]]:
    reference = None
    for name, (factory, question_count) in IMPLEMENTATIONS.items():
        throughput = run_in_subprocess(_measure_throughput, factory, options, question_count)
        reference = reference or throughput
        row = [name, f"{throughput.parameter_count:,}"]
        # A training step costs three forward passes, because the backward pass costs two.
        for rate, reference_rate, cost in zip(throughput[1:], reference[1:], (3, 1), strict=True):
            utilization = rate * cost / peak_question_rate
            row += [f"{rate:.1f}", f"{reference_rate / rate:.2f}x", f"{utilization:.0%}"]
        yield row


def run_benchmark(options: BenchmarkOptions) -> None:
    """Print the training and prediction throughput of each implementation.

    Args:
        options: The data, and the duration of each training measurement.
    """
    peak_flops = run_in_subprocess(_measure_peak_flops)
    question_flops = Workload.from_options(options).count_forward_flops()
    print(f"\nPeak {peak_flops / 1e9:.0f} GFLOP/s; {question_flops / 1e9:.2f} GFLOP per question.")
    comparisons = ["Our speedup", "Of peak"]
    print_table(
        ["", "Parameters", "Training, examples/s", *comparisons, "Questions/s", *comparisons],
        _measure_rows(options, peak_flops / question_flops),
    )
