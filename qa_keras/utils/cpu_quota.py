"""Counts the CPUs that this process may use, within its affinity mask and its cgroup quota."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# Relative to /sys/fs/cgroup: each version's hierarchy, and the files with its quota and period.
_V1 = "cpu", ("cpu.cfs_quota_us", "cpu.cfs_period_us")
_V2 = "", ("cpu.max",)


def count_usable_cpus(root: Path = Path("/")) -> int:
    """Count the CPUs that the process's affinity and cgroup quotas allow.

    Args:
        root: The directory that contains proc and sys.

    Returns:
        The CPU count, with a fractional quota rounded up.
    """
    return min([os.process_cpu_count() or 1, *_read_quotas(root)])


def _read_quotas(root: Path) -> Iterator[int]:
    """Yield the quota of the process's cgroup and of each ancestor, since all of them apply."""
    try:
        memberships = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return
    for membership in memberships:
        controllers, _, cgroup = membership.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        hierarchy, file_names = _V1 if controllers else _V2
        relative_path = Path(cgroup.lstrip("/"))
        # A container may mount its own cgroup as the hierarchy's root, the last of the parents.
        for ancestor in (relative_path, *relative_path.parents):
            directory = root / "sys/fs/cgroup" / hierarchy / ancestor
            with suppress(OSError, ValueError):  # No such file, or the quota is "max".
                text = " ".join((directory / name).read_text("ascii") for name in file_names)
                quota, period = map(int, text.split())
                if quota > 0 and period > 0:
                    yield math.ceil(quota / period)
