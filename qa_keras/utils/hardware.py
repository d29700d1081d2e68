"""CPU capabilities, thread counts, and the process settings under which TensorFlow is fastest."""

import ctypes
import os
import platform
import sys
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from qa_keras.utils.cpu_quota import count_usable_cpus
from qa_keras.utils.forking import is_tensorflow_started

CPU_COUNT = count_usable_cpus()
# A reader's operations are too small to parallelize well, so two batches run concurrently.
CONCURRENT_BATCH_COUNT = 2
MAX_THREAD_COUNT = 1024  # A native runtime aborts the process if it can't create its threads.
INTRA_OP_VARIABLE = "TF_NUM_INTRAOP_THREADS"
INTER_OP_VARIABLE = "TF_NUM_INTEROP_THREADS"
# The `thread_count` argument or flag, while a reader loads or a command runs. Overrides CPU_COUNT.
requested_thread_count: ContextVar[int | None] = ContextVar("thread_count", default=None)

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.


class ThreadPlan(NamedTuple):
    """How the usable threads are divided among concurrent batches."""

    thread_count: int
    stream_count: int  # The number of concurrent batches.
    threads_per_stream: int


def plan_threads() -> ThreadPlan:
    """Divide `requested_thread_count`, or else `CPU_COUNT`, among the concurrent batches."""
    thread_count = requested_thread_count.get() or CPU_COUNT
    stream_count = min(CONCURRENT_BATCH_COUNT, thread_count)
    return ThreadPlan(thread_count, stream_count, thread_count // stream_count)


def plan_tensorflow_pools() -> dict[str, int]:
    """Return the size of each TensorFlow thread pool, by the name of its environment variable."""
    plan = plan_threads()
    if os.getenv("TF_CONFIG"):  # Collective operations block inter-op threads until peers respond.
        return {INTRA_OP_VARIABLE: plan.threads_per_stream}
    return {INTRA_OP_VARIABLE: plan.threads_per_stream, INTER_OP_VARIABLE: plan.thread_count}


def set_thread_variables() -> None:
    """Write the pool sizes to the environment. Only a requested thread count overwrites values."""
    for name, size in plan_tensorflow_pools().items():
        if requested_thread_count.get() and not is_tensorflow_started():
            os.environ[name] = str(size)
        elif "tensorflow" not in sys.modules:
            os.environ.setdefault(name, str(size))


def disable_tf32() -> None:
    """Keep GPUs from rounding float32 products to 10 bits, which changes some answers.

    Has no effect if the program has already imported TensorFlow, PyTorch or JAX.
    """
    if not {"tensorflow", "torch", "jax"} & sys.modules.keys():
        os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
        os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")


def configure_process(mixed_precision: bool = False) -> None:
    """Tune the whole process for this library's Keras models, as the command line does.

    Sets TensorFlow's thread-count and oneDNN environment variables, unless they are already set,
    and makes glibc's allocator keep freed memory, so that the process stays near its peak size.
    Call it before importing Keras or TensorFlow; afterwards it has no effect.

    Args:
        mixed_precision: Whether the process will compute in bfloat16.
    """
    set_thread_variables()
    if "tensorflow" in sys.modules:
        return
    # oneDNN provides the fast bfloat16 products. In float32 it is no faster, and logs a notice.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", str(int(mixed_precision and cpu_has_bfloat16())))
    if not mixed_precision:
        disable_tf32()
    if platform.libc_ver()[0] == "glibc":
        # By default, large freed blocks return to the kernel, which zeroes them again on reuse.
        for option, value in ((_M_TRIM_THRESHOLD, 2**31 - 1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def cpu_has_bfloat16() -> bool:
    """Return whether the CPU has bfloat16 instructions, without which float32 is faster."""
    cpu_info_path = Path("/proc/cpuinfo")
    return cpu_info_path.exists() and "avx512_bf16" in cpu_info_path.read_text("utf-8")
